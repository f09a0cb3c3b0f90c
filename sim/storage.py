"""The cluster's storage index, and the housekeeping that can delete it. Times are minutes since the start."""

from dataclasses import dataclass, field

EVERY_MINUTES, DELETED_AFTER_MINUTES = 21, 126


@dataclass(slots=True)
class Liveness:
    checked: float
    live: float | None = None
    dead: float | None = None  # the first failure since `live`


@dataclass
class Storage:
    urls: dict[str, str] = field(default_factory=dict)  # by storage id; each path has one URL
    liveness: dict[str, Liveness] = field(default_factory=dict)
    reachable: bool = True  # whether our rentals' nodes reach the storage; the cluster's own always do
    due: float = 0

    def collect(self, now: float, *, reached: bool) -> None:
        """One run of StorageMetaGC."""
        self.due = max(self.due, now - EVERY_MINUTES / 4) + EVERY_MINUTES
        for id in list(self.urls):
            seen = self.liveness.setdefault(id, Liveness(now))
            seen.checked = now
            if reached:
                seen.live = now
            elif seen.dead is None or (seen.live is not None and seen.live > seen.dead):
                seen.dead = now
            elif now - seen.dead > DELETED_AFTER_MINUTES:
                del self.urls[id], self.liveness[id]
