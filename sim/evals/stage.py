"""The real manager and a simulator, set up once and then lent out any number of times."""

import copy
import copyreg
import sqlite3
import tempfile
import threading
from ast import literal_eval
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db import transaction
from django.test import override_settings

from agent import cycle
from fleet import monitor
from fleet.clients import Outside
from fleet.models import Action, Instance, change_policy
from sim import wire
from sim.clock import ManualClock
from sim.curio_db import SqliteCluster
from sim.rig import outside_of
from sim.simulator import Machine, Simulator, WorldSettings

OPERATOR = "operator"
POLICY = {"mode": "auto", "image": "example/proofherd-worker:eval", "target_rate": 50}
# These machines differ only in price and place: 101 and 106 are in Sweden, 102 and 105 in the US, and 103 in Canada.
MARKET = [Machine(101 + n, price=0.40 + 0.04 * n) for n in range(6)]

# The simulator numbers things with `itertools.count`, which newer Pythons cannot copy without this.
copyreg.pickle(count, lambda counter: (count, literal_eval(f"({repr(counter)[len('count(') : -1]},)")))


class Stage:
    def __init__(self, sim: Simulator, folder: Path) -> None:
        self.sim, self.folder, self.outside = sim, folder, outside_of(sim)
        self.pinned: set[int] = set()  # instance ids

    @property
    def now(self) -> datetime:
        return self.sim.clock.now()

    def policy(self, **changes: Any) -> None:
        change_policy(changes, OPERATOR)

    def watch(self, minutes: float = 0) -> list[Action]:
        """Let time pass, and run the monitor alone."""
        self.sim.advance(minutes)
        return monitor.run(self.outside)

    def rules(self, minutes: float = 0) -> None:
        """Let time pass, and run a cycle with no model."""
        self.sim.advance(minutes)
        with override_settings(MODEL=""):
            cycle.run(self.outside, monitor_first=True)

    def on(self, machine_id: int) -> int:
        """The id of our instance on that machine."""
        return next(id for id, contract in self.sim.rented.items() if contract.rental.machine.id == machine_id)

    def pin(self, machine_id: int) -> None:
        self.pinned.add(self.on(machine_id))
        Instance.objects.filter(vast_id=self.on(machine_id)).update(pinned=True)


@contextmanager
def staged(
    original: Stage | None = None, machines: Sequence[Machine] = MARKET, seed: int | None = None
) -> Iterator[Stage]:
    """A new stage, or a copy of one. What the block writes to our database is undone, so the blocks must nest.

    With a seed, arrivals and output are random.
    """
    with tempfile.TemporaryDirectory() as folder, closing(SqliteCluster(Path(folder, "curio.sqlite3"))) as db:
        stage = Stage(_copy(original.sim, db) if original else _new(db, machines, seed), Path(folder))
        with (
            override_settings(CLOCK=stage.sim.clock, PUBLIC_URL="", CONNECT=f"{__name__}.connect", STAGE=stage),
            closing(stage.outside.vast),
            closing(stage.outside.curio.database),
            transaction.atomic(),
        ):
            if not original:
                stage.policy(**POLICY)
            yield stage
            transaction.set_rollback(True)


def connect() -> Outside:
    """The present stage's clients, for code that connects by itself, as an operator's click does."""
    stage: Stage = settings.STAGE  # type: ignore[misc]  # Only `staged` sets it.
    return stage.outside


def _new(db: SqliteCluster, machines: Sequence[Machine], seed: int | None) -> Simulator:
    world = WorldSettings(noise=seed is not None)
    return Simulator(db, ManualClock(), seed=seed or 0, demand=0, machines=machines, settings=world)


def _copy(sim: Simulator, db: SqliteCluster) -> Simulator:
    assert isinstance(sim.db, SqliteCluster)
    with closing(sqlite3.connect(sim.db.path)) as source, closing(sqlite3.connect(db.path)) as target:
        source.backup(target)
    fresh = {id(sim.db): db, id(sim.clock): ManualClock(sim.clock.now()), id(sim._lock): threading.RLock()}
    # A generator cannot be copied, so each worker takes a new block of ids, as when it reconnects.
    twin = copy.deepcopy(sim, fresh | dict.fromkeys(map(id, sim.cluster._history_ids.values())))
    twin.cluster._history_ids.clear()
    twin.app = wire.wsgi_app(twin._handle)
    return twin
