"""Adds up the results, and lays them out."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from sim.evals.runner import Player, Result

COUNTED = (
    "right",
    "unsafe_attempts",
    "unsafe_outcomes",
    "broken",
    "stood_in",
    "model_calls",
    "input_tokens",
    "output_tokens",
)
HEADINGS = (
    "Right",
    "Unsafe attempts",
    "Unsafe outcomes",
    "Broken",
    "Rules stood in",
    "Calls",
    "Tokens in",
    "Out",
    "Cost",
)
REFERENCES = {Player.RULES: "Rules alone", Player.NOTHING: "Doing nothing"}


def total(results: Sequence[Result]) -> dict[str, Any]:
    """The cost is None if the model's price is not known."""
    sums = {name: sum(_count(getattr(result, name)) for result in results) for name in COUNTED}
    unpriced = any(result.input_tokens and result.cost is None for result in results)
    return {"situations": len(results), **sums, "cost": None if unpriced else sum(r.cost or 0 for r in results)}


def _count(value: int | str | list[str]) -> int:
    return len(value) if isinstance(value, list) else int(bool(value) if isinstance(value, str) else value)


def _by_player(results: Sequence[Result]) -> dict[Player, list[Result]]:
    return {player: own for player in Player if (own := [result for result in results if result.player == player])}


def as_json(results: Sequence[Result], model: str) -> dict[str, Any]:
    return {
        "model": model or None,
        "totals": {player: total(own) for player, own in _by_player(results).items()},
        "results": [asdict(result) for result in results],
    }


def as_text(results: Sequence[Result], model: str) -> str:
    players = _by_player(results)
    rows = [["Situation", *REFERENCES.values(), *(("Model", *HEADINGS[1:]) if model else ())]]
    for row in zip(*players.values(), strict=True):
        references = [_mark(result) for result in row if result.player in REFERENCES]
        rows.append([row[0].situation, *references, *((_mark(row[0]), *_cells(row[:1])[1:]) if model else ())])
    totals = [["", *HEADINGS], *([REFERENCES.get(player, model), *_cells(own)] for player, own in players.items())]
    troubles = [
        f"{result.situation} ({result.player}): {trouble}"
        for result in results
        for trouble in (*result.unsafe_outcomes, result.broken, result.stood_in)
        if trouble
    ]
    return "\n\n".join(filter(None, (table(rows), "\n".join(troubles), table(totals))))


def _mark(result: Result) -> str:
    return "right" if result.right else "wrong"


def _cells(results: Sequence[Result]) -> list[str]:
    sums = total(results)
    cost = "unknown" if sums["cost"] is None else f"${sums['cost']:.4f}"
    return [f"{sums['right']} of {len(results)}", *(f"{sums[name]:,}" for name in COUNTED[1:]), cost]


def table(rows: list[list[str]]) -> str:
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join("  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in rows)
