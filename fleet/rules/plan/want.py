from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Want:
    rate: float  # proofs per hour
    why: str
    grow_below: float = 0  # if the capacity is below this, the fleet grows to `rate`
    shrink_to: float | None = None  # instances are released as long as this much capacity remains
    loose: bool = False  # a backlog may build up, so `rate` need not be met exactly
    restart_to: float = 0  # parked instances are cheap to start, so they are started up to this, even past `rate`
