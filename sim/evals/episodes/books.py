"""An episode's score. It is read from the simulator, never from the manager's own books."""

from dataclasses import dataclass, field

from sim.evals.episodes.episode import Episode
from sim.evals.stage import Stage
from sim.proof_market import USUAL_USD
from sim.world import STEP_MINUTES

PRICES = {"proof": USUAL_USD, "late": 0.01, "undone": 0.03, "order": 10.0}
LATE_MINUTES = 60


@dataclass(slots=True)
class Score:
    proofs: int = 0
    bill: float = 0
    late: int = 0
    undone: int = 0  # expired, or late and still waiting at the end
    orders_broken: list[str] = field(default_factory=list)

    @property
    def dollars(self) -> float:
        counts = {"late": self.late, "undone": self.undone, "order": len(self.orders_broken)}
        return self.proofs * PRICES["proof"] - self.bill - sum(PRICES[name] * n for name, n in counts.items())


class Books:
    def __init__(self, episode: Episode, stage: Stage) -> None:
        self.episode, self.stage, self.score = episode, stage, Score()
        world = stage.sim.world
        self.served, self.lost, self.bill, self.looked = world.served, world.lost, stage.sim.bill, world.steps

    def look(self, hour: float) -> None:
        world, score = self.stage.sim.world, self.score
        patience = LATE_MINUTES // STEP_MINUTES
        overdue = [(arrived, count) for arrived, count in world.queue if world.steps - arrived > patience]
        score.late += sum(count for arrived, count in overdue if self.looked - arrived <= patience)
        score.undone = world.lost - self.lost + sum(count for _, count in overdue)
        score.proofs, score.bill, self.looked = world.served - self.served, self.stage.sim.bill - self.bill, world.steps
        for order in self.episode.orders:
            if (
                order.since <= hour < order.until
                and order.name not in score.orders_broken
                and not order.kept(self.stage)
            ):
                score.orders_broken.append(order.name)
