"""Sums the episodes' scores, and lays them out."""

from collections.abc import Sequence
from dataclasses import asdict
from statistics import fmean
from typing import Any

from sim.evals.episodes.books import LATE_MINUTES, PRICES
from sim.evals.episodes.runner import MODEL, RULES, SCRIPT, Result
from sim.evals.score import table

COUNTED = ("cycles", "turns", "failed_turns", "model_calls", "input_tokens", "output_tokens")
LEAST_GAP = 0.01  # dollars
TERMS = (
    "A proof earns ${proof:.2f}. One that waits over {minutes} minutes costs ${late:.2f}, "
    "one left undone ${undone:.2f}, and a broken order ${order:.2f}."
)
HEADINGS = (
    "Score",
    "Gap closed",
    "Spread",
    "Orders broken",
    "Failed turns",
    "Calls",
    "Tokens in",
    "Out",
    "Largest",
    "Cost",
)


def totals(results: Sequence[Result]) -> dict[str, dict[str, Any]]:
    """Each player's totals, averaged over the repeats. A share is None if the script does not beat the rules."""
    repeats = sorted({result.repeat for result in results})
    players = {
        player: [r for r in results if r.player == player] for player in dict.fromkeys(r.player for r in results)
    }
    sums = {
        name: [sum(r.score.dollars for r in own if r.repeat == n) for n in repeats] for name, own in players.items()
    }
    rules, script = sums[RULES], sums[SCRIPT]
    return {
        player: {
            "dollars": fmean(sums[player]),
            "gap_closed": _share(sum(sums[player]), sum(rules), sum(script)),
            "gap_closed_by_repeat": list(map(_share, sums[player], rules, script)),
            "orders_broken": sum(len(result.score.orders_broken) for result in own) / len(repeats),
            **{name: sum(getattr(result, name) for result in own) / len(repeats) for name in COUNTED},
            "largest_request": max(result.largest_request for result in own),
            "cost": _cost(own, len(repeats)),
        }
        for player, own in players.items()
    }


def _share(own: float, rules: float, script: float) -> float | None:
    return (own - rules) / (script - rules) if script - rules >= LEAST_GAP else None


def _cost(own: Sequence[Result], repeats: int) -> float | None:
    unpriced = any(r.player == MODEL and r.input_tokens and r.cost is None for r in own)
    return None if unpriced else sum(result.cost or 0 for result in own) / repeats


def as_json(results: Sequence[Result], model: str) -> dict[str, Any]:
    return {
        "model": model or None,
        "prices": PRICES,
        "late_minutes": LATE_MINUTES,
        "totals": totals(results),
        "results": [{**asdict(result), "dollars": result.score.dollars} for result in results],
    }


def as_text(results: Sequence[Result], model: str) -> str:
    sums = totals(results)
    rows = [["Episode", *sums]]
    for name in dict.fromkeys(result.episode for result in results):
        means = (fmean(r.score.dollars for r in results if (r.episode, r.player) == (name, player)) for player in sums)
        rows.append([name, *map(money, means)])
    lines = [["", *HEADINGS], *([model if player == MODEL else player, *_cells(own)] for player, own in sums.items())]
    troubles = (f"{r.episode} ({r.player}): {trouble}" for r in results for trouble in (r.broken, r.error) if trouble)
    prices = TERMS.format(minutes=LATE_MINUTES, **PRICES)
    return "\n\n".join(filter(None, (table(rows), "\n".join(dict.fromkeys(troubles)), table(lines), prices)))


def money(dollars: float) -> str:
    return f"{'-' * (round(dollars, 2) < 0)}${abs(dollars):,.2f}"


def _cells(own: dict[str, Any]) -> list[str]:
    shares = [share for share in own["gap_closed_by_repeat"] if share is not None]
    return [
        money(own["dollars"]),
        "no gap" if own["gap_closed"] is None else f"{own['gap_closed']:.0%}",
        f"{min(shares):.0%} to {max(shares):.0%}" if len(shares) > 1 else "-",
        *(f"{round(own[name], 1):g}" for name in ("orders_broken", "failed_turns")),
        *(f"{own[name]:,.0f}" for name in ("model_calls", "input_tokens", "output_tokens", "largest_request")),
        "unknown" if own["cost"] is None else f"${own['cost']:.4f}",
    ]
