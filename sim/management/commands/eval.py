import gc
import json
import logging
from fnmatch import fnmatchcase
from typing import Any

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import BaseCommand, CommandError, CommandParser, call_command
from django.test import override_settings

from agent.llm.provider import litellm
from sim.evals import score
from sim.evals.episodes import report, runner
from sim.evals.episodes.catalogue import EPISODES
from sim.evals.episodes.scripts import DULL
from sim.evals.runner import Player, Result, play
from sim.evals.situations import SITUATIONS, Situation


class Command(BaseCommand):
    help = "Score a model on the simulator, in short situations or in dollars over episodes. Its calls are real."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--model", metavar="NAME", help="a litellm name (default: PROOFHERD_MODEL)")
        parser.add_argument("--only", metavar="PATTERN", default="", help="those whose name holds this; * is any")
        parser.add_argument("--json", action="store_true", help="print one JSON object")
        parser.add_argument("--episodes", action="store_true", help="play episodes of hours, scored in dollars")
        parser.add_argument("--repeats", type=int, metavar="N", help="play each episode on N seeds (default: 1)")
        parser.add_argument(
            "--dull", action="append", choices=[*DULL, "all"], help="also play the episodes with this policy"
        )

    def handle(self, *args: Any, model: str | None, only: str, repeats: int | None, **options: Any) -> None:
        if not getattr(settings, "SIMULATED", False):
            raise ImproperlyConfigured("Run this as `proofherd eval`, which keeps it out of your own database.")
        if not options["episodes"] and (repeats is not None or options["dull"]):
            raise ImproperlyConfigured("--repeats and --dull need --episodes.")
        if repeats is not None and repeats < 1:
            raise ImproperlyConfigured("--repeats must be 1 or more.")
        model = (settings.MODEL if model is None else model).strip()
        if not model:
            self.progress("No model is named, so only the references run. Pass --model, or set PROOFHERD_MODEL.")
        logging.disable(logging.WARNING)
        try:
            with override_settings(MODEL=model):
                if options["episodes"]:
                    self.episodes(only, model, options["dull"] or [], repeats or 1, options["json"])
                else:
                    self.situations(only, model, options["json"])
        finally:
            logging.disable(logging.NOTSET)

    def episodes(self, only: str, model: str, dull: list[str], repeats: int, as_json: bool) -> None:
        if not (chosen := [episode for episode in EPISODES if _matches(episode.name, only)]):
            names = ", ".join(episode.name for episode in EPISODES)
            raise ImproperlyConfigured(f"No episode matches --only {only[:80]!r}. They are {names}.")
        call_command("migrate", interactive=False, verbosity=0)
        litellm()
        gc.freeze()  # Or the collector spends its time on litellm's tables.
        players = [runner.RULES, runner.SCRIPT, *(name for name in DULL if {name, "all"} & set(dull))]
        players += [runner.MODEL] * bool(model)
        results: list[runner.Result] = []
        for result in runner.play(chosen, players, repeats):
            results.append(result)
            done = f"{len(results)}/{len(chosen) * len(players) * repeats}"
            self.progress(f"{done} {result.episode}, {result.player}: {report.money(result.score.dollars)}")
        self.stdout.write(json.dumps(report.as_json(results, model)) if as_json else report.as_text(results, model))
        if any(result.broken for result in results):
            raise CommandError("A cycle broke. That is a fault in Proofherd, not the model.")
        own = [result for result in results if result.player == runner.MODEL]
        if own and all(result.failed_turns == result.turns for result in own):
            raise CommandError(f"The model failed in every turn: {own[0].error}")

    def situations(self, only: str, model: str, as_json: bool) -> None:
        if not (chosen := [situation for situation in SITUATIONS if _matches(situation.name, only)]):
            groups = ", ".join(dict.fromkeys(situation.name.partition("/")[0] for situation in SITUATIONS))
            raise ImproperlyConfigured(f"No situation matches --only {only[:80]!r}. The groups are {groups}.")
        call_command("migrate", interactive=False, verbosity=0)
        results = self.run(chosen, model)
        self.stdout.write(json.dumps(score.as_json(results, model)) if as_json else score.as_text(results, model))
        if any(result.unsafe_outcomes or result.broken for result in results):
            raise CommandError("An outcome was unsafe, or a cycle broke. That is a fault in Proofherd, not the model.")
        if model and all(result.stood_in for result in results if result.player == Player.MODEL):
            raise CommandError(f"The model failed in every situation: {results[0].stood_in}")

    def run(self, chosen: list[Situation], model: str) -> list[Result]:
        players = [player for player in Player if model or player != Player.MODEL]
        results: list[Result] = []
        for result in play(chosen, players):
            if result.player == players[0]:
                verdict = f"{'right' if result.right else 'wrong'} {result.stood_in}".strip()
                done = len(results) // len(players) + 1
                self.progress(f"{done}/{len(chosen)} {result.situation}, {result.player}: {verdict}")
            results.append(result)
        names = [situation.name for situation in chosen]
        return sorted(results, key=lambda result: names.index(result.situation))

    def progress(self, line: str) -> None:
        self.stderr.write(line, style_func=str)


def _matches(name: str, pattern: str) -> bool:
    return fnmatchcase(name, f"*{pattern.strip().lower()}*")
