from collections import Counter
from datetime import UTC, datetime, timedelta
from random import Random

import pytest
from django.core.management import call_command
from django.db import connection
from django.db.models import F

from fleet.models import Spend
from fleet.money import ledger_sums, ledger_totals
from fleet.operator.periods import Period, zone_of
from tests.fleet.readouts.conftest import HOUR, rental
from tests.support.databases import using

FIRST = datetime(2026, 3, 26, tzinfo=UTC)


def check_the_sums_through_every_kind_of_change():
    rng = Random(0)
    rentals = [rental(100 + n, 1 + n % 2) for n in range(3)]
    for row in rentals:
        for n in rng.sample(range(144), 60):
            dollars = {name: rng.random() for name in ("boot", "work", "busy", "disk", "bandwidth")}
            Spend.objects.create(instance=row, hour=FIRST + n * HOUR, proofs=rng.randrange(9), **dollars)
    Spend.objects.filter(proofs=1).update(work=F("work") + 1, proofs=20)
    Spend.objects.filter(proofs=2, instance=rentals[0]).update(instance=rental(200, 3))
    Spend.objects.filter(hour__range=(FIRST + 24 * HOUR, FIRST + 50 * HOUR)).delete()

    for zone in map(zone_of, ("", "Europe/Berlin", "Asia/Kathmandu", "Pacific/Pago_Pago")):
        for days in (1, 2, 5):
            period = Period.of_days(first := FIRST.date() + timedelta(days=6 - days), first + timedelta(days - 1), zone)
            hours = Spend.objects.filter(period.holds("hour"))
            whole = ledger_sums.total(period)
            assert {part: getattr(whole, part) for part in ledger_totals.PARTS} == pytest.approx(
                ledger_totals.parts_of(hours)
            )
            for by, name in (("day", "day"), ("machine", "machine_id"), ("instance", "instance_id")):
                expected, found = Counter(), Counter()
                for row in ledger_totals.with_parts(hours):
                    key = {"day": row.hour.astimezone(zone).date(), "machine": row.machine_id, "instance": row.vast_id}
                    expected.update({(key[by], part): getattr(row, part) for part in ("proving", "total", "proofs")})
                for cost in ledger_sums.table(by, period):
                    found.update({(getattr(cost, name), p): getattr(cost, p) for p in ("proving", "total", "proofs")})
                assert found == pytest.approx(expected), (zone, days, by)


def test_the_sums_equal_the_ledger_on_sqlite(db):
    check_the_sums_through_every_kind_of_change()
    Spend.objects.all().delete()
    assert list(ledger_sums.table("machine", Period())) == list(ledger_sums.table("day", Period())) == []


def test_the_sums_equal_the_ledger_on_postgresql(db, postgres_url):
    with using(postgres_url):
        call_command("migrate", "fleet", verbosity=0)
        check_the_sums_through_every_kind_of_change()
        connection.cursor().execute("TRUNCATE fleet_spend")
        assert list(ledger_sums.table("machine", Period())) == list(ledger_sums.table("day", Period())) == []
