"""The monitor drops old detail once an hour, and nothing that the operator or the rules still need."""

import re
from collections import Counter
from datetime import timedelta
from pathlib import Path

import pytest
from django.apps import apps
from django.contrib.sessions.models import Session
from django.utils import timezone

from fleet import retention
from fleet.models import Action, Alert, Diagnosis, Instance, LogLine, Notice, Record, Sample, Spend
from fleet.operator import logs

DAY, HOUR = timedelta(days=1), timedelta(hours=1)


@pytest.fixture
def pair(make_herd):
    """Two instances, and a clock that stands on the hour."""
    herd = make_herd(demand=0, policy={"min_instances": 2})
    herd.cycle()
    herd.now = herd.clock.now().replace(minute=0, second=0, microsecond=0)
    return herd


def test_round_trips_thin_to_one_an_hour_and_then_go_while_benchmarks_stay(pair):
    start = pair.now - 6 * DAY
    Sample.objects.bulk_create(
        Sample(record=record, kind=kind, value=minute, at=start + timedelta(minutes=minute))
        for record in Record.objects.all()
        for kind in Sample.Kind
        for minute in range(0, 120, 30)
    )

    def left_at_age(age):
        retention.keep_up(start + age)
        assert Sample.objects.filter(kind="benchmark").count() == 8
        return Counter(Sample.objects.filter(kind="round_trip").values_list("value", flat=True))

    assert left_at_age(7 * DAY) == {0: 2, 30: 2, 60: 2, 90: 2}
    assert left_at_age(7 * DAY + 1.75 * HOUR) == {0: 2, 60: 2, 90: 2}
    assert left_at_age(89 * DAY) == {0: 2, 60: 2}
    assert left_at_age(91 * DAY) == {}


def test_old_logs_evidence_and_notices_go_and_the_account_of_what_happened_stays(pair):
    now, (present, ended) = pair.now + HOUR, Instance.objects.order_by("id")
    Instance.objects.filter(pk=ended.pk).update(ended_at=now - 8 * DAY)
    for instance in (present, ended):
        logs.append(instance, "curio", "A line.", now - 40 * DAY)
    for days in (31, 29):
        Diagnosis.objects.create(
            instance=ended, created_at=now - days * DAY, borne_out=True, reason="Why.", evidence="Facts."
        )
    for key, days, due in [("old", 31, None), ("owed", 31, now), ("recent", 29, None), ("open", None, None)]:
        resolved = days and now - days * DAY
        alert = Alert.objects.create(key=key, created_at=now - 40 * DAY, seen_at=now, resolved_at=resolved)
        Notice.objects.create(alert=alert, due_at=due)
    lasting = [model.objects.count() for model in (Action, Alert, Instance, Record, Spend)]

    retention.keep_up(now)

    assert [line.instance for line in LogLine.objects.exclude(instance=None)] == [present]
    assert list(Diagnosis.objects.values_list("reason", "evidence")) == [
        ("Why.", "Facts."),
        ("Why.", "Evidence is kept for 30 days."),
    ]
    assert {notice.alert.key for notice in Notice.objects.all()} == {"owed", "recent", "open"}
    assert [model.objects.count() for model in (Action, Alert, Instance, Record, Spend)] == lasting


def test_the_monitor_clears_expired_logins_once_an_hour(pair):
    for key, left in [("expired", -DAY), ("valid", DAY)]:
        Session.objects.create(session_key=key, expire_date=timezone.now() + left)
    pair.sim.advance(minutes=30)
    pair.monitor()
    assert Session.objects.count() == 2
    pair.sim.advance(minutes=30)
    pair.monitor()
    assert Session.objects.get().session_key == "valid"


def test_the_manual_says_how_long_each_table_keeps_its_rows():
    stated = (Path(__file__).parents[2] / "docs" / "data.md").read_text().partition("## How long")[2]
    assert set(re.findall(r"`(\w+)`", stated)) == {model._meta.db_table for model in apps.get_models()}
