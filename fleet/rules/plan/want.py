from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Want:
    rate: float  # proofs per hour
    why: str
    grow_below: float = 0  # under this capacity, grow to `rate`
    shrink_to: float | None = None  # release whatever leaves at least this much
    loose: bool = False  # a backlog may build up, so `rate` need not be met exactly
    restart_to: float = 0  # parked instances are cheap to start, so they may go further than `rate`
