"""The results as a table, and as a chart."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from sim.bench import takings
from sim.bench.suite import Profit, Result
from sim.bench.trial import PARTS
from sim.bench.tuning import LEAST_SERVED, MOST_WAIT_HOURS

BAR_CHARACTERS = 24
LABEL, SCALE, ROW = 190, 300, 20  # pixels


def table(results: Sequence[Result]) -> Iterator[str]:
    profits = [result for result in results if isinstance(result, Profit)]
    yield from _profits(profits) if profits else _costs(results)
    yield "\nThe market is simulated, and the baselines are our readings of those tools' rules. ± is a 95% interval."


def _profits(results: Sequence[Profit]) -> Iterator[str]:
    ranked = sorted(results, key=lambda result: -result.profit_usd)
    yield f"\n{'market':<26}{'profit, $':>14}{'÷ ceiling':>16}{'$ per 1,000':>16}{'jobs done':>16}"
    for r in ranked:
        share = "–" if r.profit_share is None else _figure(r, "profit_share", ".1%")
        yield (
            f"{r.policy:<26}{_figure(r, 'profit_usd', '.0f'):>14}{share:>16}"
            f"{_figure(r, 'usd_per_1000', '.2f'):>16}{_figure(r, 'served', '.1%'):>16}"
        )
    if ranked[0].below_ceiling:
        yield f"\n{'The rest of the ceiling':<26}" + "".join(f"  {part.replace('_', ' '):>6}" for part in takings.PARTS)
        for r in ranked:
            parts = (f"  {r.below_ceiling[part]:>z{max(6, len(part))}.1%}" for part in takings.PARTS)
            yield f"{r.policy:<26}" + "".join(parts)


def _costs(results: Sequence[Result]) -> Iterator[str]:
    dearest = max(result.floor_ratio for result in results)
    for shape, group in _by_shape(results):
        yield f"\n{shape:<26}{'$ per 1,000':>14}{'work done':>15}{'wait, h':>14}{'÷ floor':>14}"
        for r in group:
            yield (
                f"{r.policy:<26}{_figure(r, 'usd_per_1000', '.2f'):>14}{_figure(r, 'served', '.1%'):>15}"
                f"{_figure(r, 'wait_hours', '.2f'):>14}{_figure(r, 'floor_ratio', '.2f'):>14}  "
                f"{'█' * round(BAR_CHARACTERS * r.floor_ratio / dearest)}{_late(r)}"
            )
    if ours := [result for result in results if result.policy.startswith("proofherd")]:
        yield f"\n{'Above the floor, in floors':<34}" + "".join(f"{part.replace('_', ' '):>12}" for part in PARTS)
        for r in ours:
            yield f"{r.demand:<8}{r.policy:<26}" + "".join(f"{r.above_floor[part]:>z12.3f}" for part in PARTS)


def chart(results: Sequence[Result]) -> str:
    dearest, y, marks = max(result.usd_per_1000 for result in results), 0, []
    for shape, group in _by_shape(results):
        y += 2 * ROW
        marks.append(f'<text x="8" y="{y - 8}" font-weight="bold">{shape} demand: dollars per 1,000 proofs</text>')
        for r in group:
            width = SCALE * r.usd_per_1000 / dearest
            colour = "#0f766e" if r.policy.startswith("proofherd") else "#9ca3af"
            marks += [
                f'<text x="{LABEL - 8}" y="{y + 13}" text-anchor="end">{r.policy}</text>',
                f'<rect x="{LABEL}" y="{y + 2}" width="{width:.0f}" height="{ROW - 5}" rx="2" fill="{colour}"/>',
                f'<text x="{LABEL + width + 6:.0f}" y="{y + 13}">{r.usd_per_1000:.2f}{_late(r)}</text>',
            ]
            y += ROW
    size = f'width="{LABEL + SCALE + 190}" height="{y + ROW}"'
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13" fill="#111827">\n'
        f'<rect {size} fill="#fff"/>\n' + "\n".join(marks) + "\n</svg>\n"
    )


def _by_shape(results: Sequence[Result]) -> Iterator[tuple[str, list[Result]]]:
    for shape, group in groupby(results, key=lambda result: result.demand):
        yield shape, sorted(group, key=lambda result: result.usd_per_1000)


def _figure(result: Result, name: str, form: str) -> str:
    spread = result.interval[name]
    return f"{getattr(result, name):{form}}" + ("" if spread is None else f" ±{spread:{form}}")


def _late(result: Result) -> str:
    if isinstance(result, Profit):  # A seller owes the market no job.
        return ""
    if result.served < LEAST_SERVED:
        return " (loses work)"
    return " (waits over an hour)" if result.wait_hours > MOST_WAIT_HOURS else ""
