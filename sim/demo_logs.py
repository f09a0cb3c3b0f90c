"""The log lines of the demo's workers, which tell what each simulated rental has just done."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from fleet.models import Instance
from fleet.operator import logs
from sim.nodes import Nodes


class Seen(NamedTuple):
    percent_fetched: int = 0
    benchmark: float | None = None
    proofs: int = 0
    failures: int = 0


@dataclass
class LoggingNodes(Nodes):
    seen: dict[int, Seen] = field(default_factory=dict)

    def tend(self) -> None:
        super().tend()
        up = {id: contract.rental for id, contract in self.sim.rented.items() if self.supervisors.is_up(contract)}
        for instance in Instance.objects.filter(vast_id__in=up).only("vast_id", "bench_rate"):
            rental = up[instance.vast_id or 0]
            percent = 10 * int(10 * (self.sim.world.boot_progress(rental) or 0))
            now = Seen(percent, instance.bench_rate, rental.proofs, rental.failures)
            for source, line in _news(self.seen.get(rental.id, Seen()), now):
                logs.append(instance, source, line, self.sim.clock.now())
            self.seen[rental.id] = now


def _news(before: Seen, now: Seen) -> Iterator[tuple[str, str]]:
    if now.percent_fetched > before.percent_fetched:
        yield "setup", f"Fetching the parameters: {now.percent_fetched}% done."
    if now.benchmark and not before.benchmark:
        yield "benchout", f"The benchmark gives {now.benchmark:.1f} proofs/h."
    if now.proofs > before.proofs:
        yield "cuzk", f"Proofs completed: {now.proofs - before.proofs} more, {now.proofs} in all."
    if now.failures > before.failures:
        yield "cuzk", f"Proofs failed: {now.failures - before.failures} more, {now.failures} in all."
