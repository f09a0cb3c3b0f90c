import json
from datetime import UTC, datetime, timedelta

import pytest
from django.core.management import CommandError

from fleet.models import Halt, ScheduledChange, current_policy
from tests.support.orders import command, three_workers


def test_changes_are_added_listed_and_cancelled(make_herd):
    make_herd(policy={"time_zone": "Asia/Tokyo"})  # It is Monday 09:00 there.
    assert command("policy", "--schedule") == "Nothing is scheduled.\n"
    said = command("policy", "target_rate=900", "max_dph=20", "--from", "tuesday 9am", "--until", "17:00")
    assert "from Tue 06 Jan 2026, 09:00 JST until Tue 06 Jan 2026, 17:00 JST." in said
    assert ("add min_instances" in said, "within the earlier max_dph" in said, "\nmax_dph=10\n" in said) == (True,) * 3
    assert "\nmax_dph=4\n" in command("policy", "max_dph=4", "--weekly", "mondays")
    weekly, once = json.loads(command("policy", "--schedule", "--json"))["changes"]
    assert (weekly["state"], once["state"], once["starts_at"]) == ("in force", "waiting", "2026-01-06T00:00:00Z")
    assert "Tue 06 Jan 2026, 00:00 JST  target_rate=500 max_dph=10  (the end of" in command("policy", "--schedule")
    assert "max_dph is now 10." in command("policy", "--cancel", f"#{weekly['id']}")


def test_bad_input_changes_nothing(herd):
    refusals = {
        "max_dph=1 --until soon": "not a time",
        "max_dph=1 --until 2020-01-01": "has passed",
        "max_dph=1 --from 2020-01-01": "has passed",
        "max_dph=1 --until=": "cannot be empty",
        "max_dph=1 --weekly sometimes": "not a weekly window",
        "max_dph=1 --cancel 1": "only one of them",
        "--until 2h": "at least one setting",
        "--cancel " + "9" * 30: "no scheduled change",
    }
    for typed, cause in refusals.items():
        with pytest.raises(CommandError, match=cause) as refusal:
            command("policy", *typed.split())
        assert refusal.value.returncode == 2
    assert (ScheduledChange.objects.count(), current_policy().max_dph) == (0, 10)


def test_a_change_that_would_stop_workers_is_confirmed_only_at_a_terminal(make_herd):
    three_workers(make_herd)
    with pytest.raises(CommandError, match="Nothing was changed"):
        command("policy", "max_dph=0.5", "--weekly", "Sun", typed="n\n")
    assert not ScheduledChange.objects.exists()
    assert "will stop" in command("policy", "max_dph=0.5", "--weekly", "Sun")
    assert ScheduledChange.objects.count() == 1


@pytest.mark.parametrize("name", ["monitor", "cycle", "policy"])
def test_a_command_applies_what_is_due(make_herd, name):
    herd = make_herd(demand=0)
    command("policy", "max_dph=4", "--from", "1h")
    herd.clock.advance(timedelta(hours=2))
    herd.sync()
    command(name)
    assert current_policy().max_dph == 4


def test_a_halt_ends_by_the_operators_zone(make_herd):
    make_herd(policy={"time_zone": "Asia/Tokyo"})
    assert "until 06 Jan 09:00 JST" in command("halt", "--until", "tuesday 9am")
    assert Halt.objects.get().until == datetime(2026, 1, 6, tzinfo=UTC)
