"""The proof market's side of a sale: our asks and slots, the jobs that we hand in, and what they pay.

Times are minutes since the start, and money is attoFIL. `sim.market_tables` writes the result to the database.
"""

from collections import Counter
from dataclasses import dataclass
from itertools import count

from curio.types import ATTO
from sim.hosted_world import HostedWorld
from sim.world import PREFETCH

NANO = 10**9
DUE_MINUTES, SETTLE_MINUTES = 45, 6 * 60
SLOT = 50  # This many challenges earn one slot. A missed deadline costs as many, and a withdrawn ask costs one.
OLD_WALLET, NEW_WALLET = "f01000", "f01001"
OPENING_NONCE, OPENING_TOTAL = 7000, 19 * ATTO + 7  # The old wallet's opening balance exceeds 64 bits.
USUAL_USD = 0.03  # the price of a unit, in a world that has no prices


@dataclass(frozen=True)
class MarketSettings:
    fil_usd: float = 2.5
    ask: int = ATTO // 1000
    slots: float = float("inf")
    snap_share: float = 0


@dataclass(slots=True)
class Job:
    id: int  # the id of the job's task
    obtained: float
    challenge: bool = False
    snap: bool = False
    rental: int = 0  # the one that proved it


@dataclass(frozen=True, slots=True)
class Paid:
    at: float
    wallet: int  # its actor id
    nonce: int
    atto: int
    total: int
    job: Job


class ProofMarket:
    def __init__(self, world: HostedWorld, settings: MarketSettings) -> None:
        self.world, self.settings = world, settings
        self.enabled, self.wallet, self.ask = True, OLD_WALLET, settings.ask  # as proofshare_meta has them
        self.credit = settings.slots * SLOT
        self.asks: list[int] = []  # the open ones
        self.quota = 0  # the jobs that the running intake task has yet to get
        self.computed: list[Job] = []  # jobs that are computed and not yet submitted
        self.submitted: list[Job] = []
        self.payments: list[Paid] = []
        self.settlements: list[tuple[int, int, float]] = []  # wallet, nonce, when
        self.snaps: Counter[int] = Counter()  # by rental
        self.missed = 0  # the number of missed deadlines
        self._totals = {int(OLD_WALLET[2:]): (OPENING_NONCE, OPENING_TOTAL)}
        self._ask_ids, self._offered, self._snaps_due = count(1), 0, Counter[int]()
        self._unfetched: list[float] = []  # when jobs were matched to asks that no node polls
        world.snap_shares.default_factory = lambda: settings.snap_share
        if not world.settings.prices:
            world.price = lambda hours: USUAL_USD

    @property
    def price(self) -> int:
        """The attoFIL that one unit pays, rounded to whole nanoFIL."""
        return round(self.world.price(self.world.now / 60) / self.settings.fil_usd * NANO) * NANO

    @property
    def earned(self) -> int:
        """The attoFIL earned since the start, without the old wallet's opening balance."""
        return sum(payment.atto for payment in self.payments)

    @property
    def challenges(self) -> int:
        return sum(job.challenge for job in self.submitted)

    def poll(self, waiting: int, in_hand: int, *, fetching: bool) -> None:
        """Run Curio's intake task. It does not read `enabled` again, so it keeps asking until its quota is filled."""
        world = self.world
        world.fetching = fetching and self.ask <= self.price
        world.most_jobs = None if self.enabled else self.quota
        world.paid_share = min(1, max(0, self.credit) / SLOT / (PREFETCH + in_hand))
        if fetching:
            self.quota = max(0, PREFETCH - waiting) if self.enabled else self.quota
            self.asks = self.asks[: self.quota] + [next(self._ask_ids) for _ in range(self.quota - len(self.asks))]
            self._unfetched.clear()

    def withdraw(self, ask: int) -> None:
        if ask in self.asks:
            self.asks.remove(ask)
            self.credit -= 1

    def prove(self, job: Job, rental: int) -> None:
        if known := self.world.rentals.get(rental):
            self._snaps_due[rental] += round(100 * self.world.snap_shares[known.machine.id])
        job.snap, self._snaps_due[rental] = self._snaps_due[rental] >= 100, self._snaps_due[rental] % 100
        job.rental = rental
        self.snaps[rental] += job.snap
        self.computed.append(job)

    def after_step(self, fetched: int, lost: int, *, polled: bool, can_submit: bool) -> None:
        now, offered, self._offered = self.world.now, self.world.offered - self._offered, self.world.offered
        matched = fetched if polled else offered * (self.ask <= self.price)
        if not polled:
            self._unfetched += [now] * min(matched, len(self.asks))
        self.asks, self.quota = self.asks[matched:], max(0, self.quota - fetched)
        late = [job for job in self.computed if now - job.obtained > DUE_MINUTES and job.rental]
        overdue = [at for at in self._unfetched if now - at > DUE_MINUTES]
        del self._unfetched[: len(overdue)]
        for job in late:
            job.rental = 0  # The market has given it away, which Curio learns only when it submits.
        self.missed += (missed := lost + len(late) + len(overdue))
        self.credit -= SLOT * missed
        if can_submit:
            for job in self.computed:
                if job.rental:
                    self._submit(job)
            self.computed = []
            self._settle()

    def _submit(self, job: Job) -> None:
        self.submitted.append(job)
        if job.challenge:
            self.credit += 1
            return
        wallet = int(self.wallet[2:])
        nonce, total = self._totals.get(wallet, (0, 0))
        # The odd attoFIL expose any reader that uses floats.
        atto = self.price * (16 if job.snap else 10) // 10 + nonce % 7
        self._totals[wallet] = nonce + 1, total + atto
        self.payments.append(Paid(self.world.now, wallet, nonce + 1, atto, total + atto, job))

    def _settle(self) -> None:
        wallet, nonce, at = self.settlements[-1] if self.settlements else (0, 0, 0)
        if self.payments and self.world.now - at >= SETTLE_MINUTES:
            last = self.payments[-1]
            if (last.wallet, last.nonce) != (wallet, nonce):
                self.settlements.append((last.wallet, last.nonce, self.world.now))
