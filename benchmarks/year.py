"""A year of a large fleet's ledger, earnings and actions, for the pages benchmark to ask about."""

from datetime import timedelta
from random import Random

HOURS = 365 * 24
STAY_HOURS = 48
ACTIONS_PER_RENTAL = 5
FIRST_ID = 10**8  # beyond the simulator's


def add_year(now, instances, machines):
    """That many instances were rented at every hour, for two days each, and they sold their proofs."""
    from django.db import connection, transaction

    from fleet.models import Action, Instance, Machine, MarketWork, Record, Takings, change_policy
    from fleet.money.ledger import hour_of

    rng, start = Random(0), hour_of(now) - timedelta(hours=HOURS)
    hours = [start + timedelta(hours=n) for n in range(HOURS)]
    stays = sorted(
        hours[max(0, first) : first + STAY_HOURS]
        for place in range(instances)
        for first in range(-(place % STAY_HOURS), HOURS, STAY_HOURS)
    )
    records = list(Record.objects.filter(machine__in=Machine.objects.order_by("-id")[:machines]))
    with transaction.atomic(), connection.cursor() as cursor:
        rentals = Instance.objects.bulk_create(
            Instance(
                vast_id=FIRST_ID + n,
                phase="gone",
                created_at=stay[0],
                phase_since=stay[-1],
                ended_at=stay[-1],
                machine_id=record.machine_id,
                record=record,
                gpu_name=record.gpu_name,
            )
            for n, stay in enumerate(stays)
            for record in [rng.choice(records)]
        )
        stored = {hour: connection.ops.adapt_datetimefield_value(hour) for hour in hours}
        # Plain SQL, since making a model of each row would take minutes. They arrive hour by hour, as in life.
        entries = sorted((hour, rental.pk) for rental, stay in zip(rentals, stays, strict=True) for hour in stay)
        for first in range(0, len(entries), 200):
            some = entries[first : first + 200]
            cursor.execute(
                "INSERT INTO fleet_spend (hour, instance_id, work, boot, busy, disk, bandwidth, corrected, proofs) "
                f"VALUES {', '.join(['(%s, %s, %s, 0.01, 0.3, 0.06, 0.01, 0, 50)'] * len(some))}",
                [value for hour, key in some for value in (stored[hour], key, rng.uniform(0.3, 0.5))],
            )
        MarketWork.objects.bulk_create(
            MarketWork(instance=rental, day=day, units=rng.uniform(100, 1200))
            for rental, stay in zip(rentals, stays, strict=True)
            for day in sorted({hour.date() for hour in stay})
        )
        Takings.objects.bulk_create(
            Takings(hour=hour, atto=str(instances * 10**17 * 3), fil_usd=2.5, payments=50 * instances) for hour in hours
        )
        moments = (
            (rng.choice(stay), rental.pk, rental)
            for rental, stay in zip(rentals, stays, strict=True)
            for _ in range(ACTIONS_PER_RENTAL)
        )
        Action.objects.bulk_create(
            Action(
                kind="restart",
                actor="rules",
                cause="demand",
                outcome="done",
                reason="Its worker stopped answering.",
                instance=rental,
                vast_id=rental.vast_id,
                machine_id=rental.machine_id,
                created_at=at,
                updated_at=at,
            )
            for at, _, rental in sorted(moments, key=lambda moment: moment[:2])
        )
    change_policy({"fil_usd": 2.5, "time_zone": "Europe/Berlin"}, "benchmark")
    if connection.vendor == "postgresql":  # Autovacuum would have done this long before.
        connection.cursor().execute("VACUUM ANALYZE")
    return rentals[len(rentals) // 2]
