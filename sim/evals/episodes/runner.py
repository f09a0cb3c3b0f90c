"""Plays each episode with each player, through the real monitor and cycle."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from django.conf import settings
from django.test import override_settings

from agent import cycle
from agent.llm import model_client
from agent.llm.loop import Message, Tool
from sim.evals.episodes import clients, operator
from sim.evals.episodes.books import Books, Score
from sim.evals.episodes.episode import Episode
from sim.evals.episodes.scripts import DULL
from sim.evals.stage import MARKET, Stage, staged

STEP_MINUTES = 15
MODEL, RULES, SCRIPT = "model", "rules", "script"  # The other players are in DULL.


@dataclass(slots=True)
class Result:
    episode: str
    player: str
    repeat: int
    score: Score
    cycles: int = 0
    turns: int = 0  # the cycles that called the model
    failed_turns: int = 0  # The rules stood in.
    error: str = ""  # the error of the latest failed turn
    broken: str = ""  # what a tool, or a stage of the monitor or the cycle, raised
    read_cue: bool = False
    largest_request: int = 0  # tokens, by our own count
    model_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None


class _Breaks(logging.Handler):
    """Records the exceptions that a cycle logs, since a cycle never raises them."""

    def __init__(self, result: Result) -> None:
        super().__init__(logging.ERROR)
        self.result = result

    def emit(self, record: logging.LogRecord) -> None:
        if record.exc_info:
            self.result.broken = f"{record.getMessage()} {record.exc_info[1]!r}"

    def __enter__(self) -> None:
        logging.getLogger().addHandler(self)

    def __exit__(self, *error: object) -> None:
        logging.getLogger().removeHandler(self)


def play(episodes: Sequence[Episode], players: Sequence[str], repeats: int = 1) -> Iterator[Result]:
    """Each repeat has its own seed for arrivals and output, which all players share."""
    for repeat in range(repeats):
        for episode in episodes:
            machines = {machine.id: machine for machine in (*MARKET, *episode.machines)}
            with staged(machines=list(machines.values()), seed=repeat) as original:
                for twist in episode.setup:
                    twist(original)
                for player in players:
                    model = {MODEL: settings.MODEL, RULES: ""}.get(player, f"scripted/{player}")
                    with staged(original) as stage, override_settings(MODEL=model):
                        result = _play(episode, player, repeat, stage)
                    yield result


def _play(episode: Episode, player: str, repeat: int, stage: Stage) -> Result:
    books = Books(episode, stage)
    result = Result(episode.name, player, repeat, books.score)

    def listen(messages: Sequence[Message], tools: Sequence[Tool]) -> None:
        result.largest_request = max(result.largest_request, model_client.size(messages, tools))
        result.read_cue |= any(episode.cue in message.text for message in messages)

    script = {SCRIPT: episode.script, **DULL}.get(player)
    with _Breaks(result), clients.seated(listen, partial(script, stage) if script else None):
        for minute in range(0, episode.hours * 60, STEP_MINUTES):
            for hour, twist in episode.events:
                if minute <= hour * 60 < minute + STEP_MINUTES:
                    twist(stage)
            operator.attend(episode, stage)
            _note(cycle.run(stage.outside, monitor_first=True), result)
            stage.sim.advance(STEP_MINUTES)
            books.look(minute / 60)
    return result


def _note(report: cycle.Report, result: Result) -> None:
    result.cycles += 1
    for turn in report.cycles:
        result.turns += 1
        result.failed_turns += bool(turn.error)
        result.error = turn.error or result.error
        result.model_calls += turn.model_calls
        result.input_tokens += turn.input_tokens
        result.output_tokens += turn.output_tokens
        result.cost = result.cost if turn.cost is None else (result.cost or 0) + turn.cost
