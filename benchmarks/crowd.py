"""A large fleet with a long past, for the benchmarks to measure against."""

import os
import sys
from datetime import timedelta
from random import Random

import django

from proofherd.config import environment
from tests.support.postgres import find_binaries, temporary_server


def postgres():
    return temporary_server(find_binaries() or sys.exit("PostgreSQL is not installed."))


def set_up_django(database_url=None):
    environment.isolate()
    os.environ["DJANGO_SETTINGS_MODULE"] = "sim.settings"
    if database_url:
        os.environ["DATABASE_URL"] = database_url
    django.setup()
    from django.core.management import call_command

    call_command("migrate", verbosity=0)


def working_fleet(instances, cluster_db=None, *, idle=False, reports=True):
    """The real rules rent and boot this many instances on the simulator. Returns the test suite's `Herd`.

    An `idle` fleet is held by `min_instances` with no work, so that no backlog builds up while it boots.
    """
    import logging

    from django.conf import settings

    from fleet.models import change_policy
    from sim.clock import ManualClock
    from sim.curio_db import SqliteCluster
    from sim.simulator import Machine, Simulator, VastSettings
    from tests.support import herd as support

    logging.disable(logging.INFO)
    settings.CLOCK, settings.CONNECT = ManualClock(), "tests.support.herd.connect"
    if not reports:
        settings.PUBLIC_URL = ""
    simulator = Simulator(
        cluster_db or SqliteCluster(settings.HOME / "curio.db"),
        settings.CLOCK,
        demand=0 if idle else 52 * instances,
        machines=[Machine(id) for id in range(1, instances + 80)],
        vast=VastSettings(credit=1e6, pacing=False),
    )
    herd = support.Herd(simulator, reports=reports, web=True)
    support._current.append(herd)
    limits = {"max_instances": instances, "max_dph": instances, "daily_budget": 30 * instances}
    if idle:
        limits["min_instances"] = instances
    change_policy({"mode": "auto", "image": "example/worker:1", "target_rate": 55 * instances, **limits}, "benchmark")
    simulator.advance(hours=1)
    while len(simulator.rented) < instances:
        herd.cycle()
    herd.run(minutes=70, every=70)
    herd.run(minutes=10)
    return herd


def add_past(now, machines, entries):
    """Machines that we have rented over a month, with `entries` notes and as many actions."""
    from fleet.models import Action, Instance, Machine, Note, Record, Spend, Trend
    from fleet.models.trends import slot_of
    from fleet.rules import record as rules

    rng = Random(0)
    first = Machine.objects.count() + 1
    Machine.objects.bulk_create([Machine(id=id) for id in range(1, machines + 1)], ignore_conflicts=True)
    records = []
    for id in Machine.objects.filter(records=None).values_list("id", flat=True):
        record = Record(machine_id=id, gpu_name=rng.choice(["RTX 3090", "RTX 4090", "RTX 5090"]), num_gpus=1)
        record.proofs, record.busy_hours, record.dollars = rng.randrange(200, 900), 12, rng.uniform(4, 9)
        record.belief = rules.Record().plus(now, proofs=record.proofs, busy_hours=12, boots=1)
        record.measured = record.belief.measured
        records.append(record)
    Record.objects.bulk_create(records)

    def past():
        return now - timedelta(hours=rng.uniform(36, 720))

    rentals = Instance.objects.bulk_create(
        Instance(
            vast_id=first + n,
            phase="gone",
            phase_since=at,
            created_at=at,
            ended_at=at + timedelta(hours=12),
            machine_id=record.machine_id,
            record=record,
            offer_id=1,
            gpu_name=record.gpu_name,
            proofs=record.proofs,
            dollars=record.dollars,
        )
        for n, record in enumerate(records)
        for at in [past().replace(minute=0, second=0, microsecond=0)]
    )
    Spend.objects.bulk_create(
        Spend(instance=rental, hour=rental.created_at + timedelta(hours=n), work=0.4, busy=0.35, disk=0.06, proofs=50)
        for rental in rentals
        for n in range(12)
    )
    figures = dict.fromkeys(("arriving", "done", "live", "booting", "wanted", "dph"), 50)
    month = range(slot_of(now - timedelta(days=30)), slot_of(now))
    Trend.objects.bulk_create((Trend(slot=slot, **figures) for slot in month), ignore_conflicts=True)
    Note.objects.bulk_create(
        Note(
            machine_id=rng.randrange(1, machines + 1),
            text=f"Remark {n} on how this machine boots, and how it proves.",
            author="operator" if n % 2 else "agent",
            by_operator=bool(n % 2),
            created_at=at,
            updated_at=at,
        )
        for n, at in enumerate(sorted(past() for _ in range(entries)))
    )
    Action.objects.bulk_create(
        Action(
            kind="launch",
            actor="rules",
            cause="demand",
            outcome="done",
            reason="Demand is steady, and this offer is the best value.",
            instance=rental,
            vast_id=rental.vast_id,
            machine_id=rental.machine_id,
            created_at=at,
            updated_at=at,
        )
        for at in sorted(past() for _ in range(entries))
        for rental in [rng.choice(rentals)]
    )
