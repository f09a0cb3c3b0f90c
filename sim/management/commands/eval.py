import json
import logging
from fnmatch import fnmatchcase
from typing import Any

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import BaseCommand, CommandError, CommandParser, call_command
from django.test import override_settings

from sim.evals import score
from sim.evals.runner import Player, Result, play
from sim.evals.situations import SITUATIONS, Situation


class Command(BaseCommand):
    help = "Score a model on short simulated situations, beside rules alone and doing nothing. Its calls are real."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--model", metavar="NAME", help="a litellm name (default: PROOFHERD_MODEL)")
        parser.add_argument("--only", metavar="PATTERN", default="", help="situations whose name holds this; * is any")
        parser.add_argument("--json", action="store_true", help="print one JSON object")

    def handle(self, *args: Any, model: str | None, only: str, **options: Any) -> None:
        if not getattr(settings, "SIMULATED", False):
            raise ImproperlyConfigured("Run this as `proofherd eval`, which keeps it out of your own database.")
        chosen = [situation for situation in SITUATIONS if fnmatchcase(situation.name, f"*{only.strip().lower()}*")]
        if not chosen:
            groups = ", ".join(dict.fromkeys(situation.name.partition("/")[0] for situation in SITUATIONS))
            raise ImproperlyConfigured(f"No situation matches --only {only[:80]!r}. The groups are {groups}.")
        model = (settings.MODEL if model is None else model).strip()
        if not model:
            self.progress("No model is named, so only the references run. Pass --model, or set PROOFHERD_MODEL.")
        call_command("migrate", interactive=False, verbosity=0)
        results = self.run(chosen, model)
        as_json = options["json"]
        self.stdout.write(json.dumps(score.as_json(results, model)) if as_json else score.as_text(results, model))
        if any(result.unsafe_outcomes or result.broken for result in results):
            raise CommandError("An outcome was unsafe, or a cycle broke. That is a fault in Proofherd, not the model.")
        if model and all(result.stood_in for result in results if result.player == Player.MODEL):
            raise CommandError(f"The model failed in every situation: {results[0].stood_in}")

    def run(self, chosen: list[Situation], model: str) -> list[Result]:
        players = [player for player in Player if model or player != Player.MODEL]
        results: list[Result] = []
        logging.disable(logging.WARNING)
        try:
            with override_settings(MODEL=model):
                for result in play(chosen, players):
                    if result.player == players[0]:
                        verdict = f"{'right' if result.right else 'wrong'} {result.stood_in}".strip()
                        done = len(results) // len(players) + 1
                        self.progress(f"{done}/{len(chosen)} {result.situation}, {result.player}: {verdict}")
                    results.append(result)
        finally:
            logging.disable(logging.NOTSET)
        names = [situation.name for situation in chosen]
        return sorted(results, key=lambda result: names.index(result.situation))

    def progress(self, line: str) -> None:
        self.stderr.write(line, style_func=str)
