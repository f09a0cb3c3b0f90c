"""What the schedule does to the stored policy as time passes. The clock starts on a Monday at 00:00 UTC."""

from datetime import timedelta

import pytest
from django.conf import settings

from fleet import clock
from fleet.gate import policy_changes
from fleet.models import Alert, PolicyVersion, ScheduledChange, current_policy
from fleet.operator import overrides, schedule
from fleet.operator.input_checks import Invalid, Refused
from fleet.readouts.week import coming_week
from sim.clock import ManualClock

HOUR = timedelta(hours=1)
MONDAY = ManualClock().now()


@pytest.fixture(autouse=True)
def manual_clock(db, settings):
    settings.CLOCK = ManualClock()


def add(start=None, end=None, weekly="", proposed=False, **values):
    starts_at, ends_at = (hour and MONDAY + hour * HOUR for hour in (start, end))
    return schedule.add(
        values, "ada", clock.now(), starts_at=starts_at, ends_at=ends_at, weekly=weekly, proposed=proposed
    )


def jump(hour):
    settings.CLOCK = ManualClock(MONDAY + hour * HOUR)


def at(*hours, setting="max_dph"):
    """The setting's value after a pass at each of these hours."""
    found = []
    for hour in hours:
        jump(hour)
        overrides.keep_up(clock.now())
        found.append(getattr(current_policy(), setting))
    return found


def by_hand(**values):
    policy_changes.change(values, "bob")


def alerts():
    return " ".join(Alert.objects.open().values_list("text", flat=True))


def test_a_change_begins_and_ends_on_time_and_the_history_names_it():
    timed, lasting = add(1, 2, max_dph=5), add(3, max_dph=7)
    assert at(0.99, 1, 1.99, 2, 3, 999) == [10, 5, 5, 10, 7, 7]
    assert list(PolicyVersion.objects.values_list("author", flat=True)) == [
        f"ada ({lasting})",
        f"the end of a temporary change ({timed}, by ada)",
        f"ada ({timed})",
    ]
    assert [schedule.state(row) for row in schedule.listed()] == ["finished", "finished"]


def test_of_overlapping_changes_the_later_start_wins_and_the_week_foretells_it():
    add(2, 6, max_dph=2)
    add(1, 4, max_dph=1)
    add(weekly="Mon 3-5", max_dph=3)
    add(weekly="Mon 3-4", max_dph=4)  # It begins with the one before, and was made later.
    foretold = {(each.start - MONDAY) / HOUR: float(each.values["max_dph"]) for each in coming_week(MONDAY).stretches}
    assert foretold == {0: 10, 1: 1, 2: 2, 3: 4, 4: 3, 5: 2, 6: 10, 171: 4, 172: 3, 173: 10}
    assert at(*foretold) == list(foretold.values())


def test_after_downtime_the_policy_is_what_it_would_have_been_and_a_missed_change_is_reported():
    add(end=1, idle_rate=1)
    missed = add(2, 3, max_dph=1)
    add(4, target_rate=70)
    add(4, 30, min_rate=9)
    add(weekly="Mon 5-6", disk_gb=99)
    assert at(10) == [10]
    policy = current_policy()
    assert (policy.idle_rate, policy.target_rate, policy.min_rate, policy.disk_gb) == (20, 70, 9, 250)
    assert (
        f"change {missed.pk} (max_dph=1, by ada) came due. It was not applied, since Proofherd did not run" in alerts()
    )
    assert at(173.5, setting="disk_gb") == [99]
    assert (current_policy().min_rate, alerts()) == (30, "")


def test_a_change_by_hand_outlasts_the_window_which_opens_again_next_week():
    add(weekly="Mon 0-5", max_dph=3, target_rate=100)
    told = policy_changes.preview({"max_dph": 6}).effect.text
    assert "whose end will not undo it. On Mon 12 Jan 2026, 00:00 UTC comes scheduled change" in told
    by_hand(max_dph=6)
    assert at(1, 5) == [6, 6]
    assert current_policy().target_rate == 500
    assert at(168, 173) == [3, 6]


def test_what_came_due_while_nothing_ran_does_not_undo_a_later_change_by_hand():
    add(1, max_dph=3)
    jump(2)
    by_hand(max_dph=6)
    assert at(3) == [6]


def test_a_pause_by_hand_is_not_lifted_by_a_change_that_was_scheduled_before_it():
    add(1, 2, paused=False, max_dph=3)
    by_hand(paused=True)
    assert (at(1), current_policy().paused) == ([3], True)
    assert "It leaves paused=true" in alerts()
    add(3, paused=False)
    assert at(3, setting="paused") == [False]


def test_a_new_time_zone_moves_windows_but_not_moments():
    add(weekly="Mon 9-17", max_dph=3)
    add(20, 21, max_dph=4)
    assert at(10) == [3]
    by_hand(time_zone="America/New_York")
    assert at(10.1, 14, 20, 21, 22) == [10, 3, 4, 3, 10]


def test_a_clock_that_is_set_back_a_little_neither_closes_a_window_nor_opens_it_again():
    add(weekly="Mon 9-10", max_dph=3)
    assert at(9, 8.9, 10, 9.9) == [3, 3, 10, 10]


def test_a_change_that_no_longer_fits_is_left_out_whole_with_an_alert():
    add(weekly="Mon 1-2", min_instances=15, max_dph=30)
    assert "cannot begin: min_instances (15) is above" in policy_changes.preview({"max_instances": 5}).effect.text
    by_hand(max_instances=5)
    assert at(1) == [10]
    assert "does not fit the policy: min_instances (15) is above max_instances (5)" in alerts()
    assert schedule.state(schedule.listed().get()) == "not applied"
    by_hand(max_instances=20)
    assert (at(2, 169), alerts()) == ([10, 30], "")


def test_a_setting_that_cannot_go_back_stays_alone_with_an_alert_until_it_can():
    row = add(end=1, max_instances=40, max_dph=30)
    by_hand(min_instances=30)
    with pytest.raises(Refused, match="It was not cancelled"):
        schedule.cancel(row, "bob", clock.now())
    assert (at(0.5, 1), current_policy().max_instances) == ([30, 10], 40)
    assert "max_instances has expired, but cannot be undone" in alerts()
    by_hand(min_instances=0)
    assert (at(2, setting="max_instances"), alerts()) == ([20], "")


def test_an_operators_filter_replaces_and_the_agents_narrows():
    by_hand(offer_filter="cpu_ram>=120")
    add(1, 3, offer_filter="num_gpus=1")
    add(2, 4, proposed=True, offer_filter="dph<1")
    expected = ["num_gpus=1", "num_gpus=1 dph<1", "cpu_ram>=120 dph<1", "cpu_ram>=120"]
    assert at(1, 2, 3, 4, setting="offer_filter") == expected


def test_a_change_is_saved_once_and_a_cancel_ends_it_at_once():
    row = add(weekly="weekdays", max_dph=3)
    assert add(weekly="Mon-Fri", max_dph="$3") == row
    assert schedule.cancel(row, "bob", clock.now()) == f"Cancelled {row}. max_dph is now 10."
    assert "cancelled by bob" in PolicyVersion.objects.first().author
    assert "bob had already cancelled" in schedule.cancel(row, "ada", clock.now())
    assert at(168) == [10]


def test_a_repeat_is_announced_and_takes_the_place_of_the_first():
    first, other = add(weekly="Sun", max_dph=3), add(weekly="Sat-Sun", max_dph=4)
    told = schedule.draft(overrides.timetable(current_policy()), {"max_dph": 3}, clock.now(), weekly="Sun").warnings
    assert [text[:29] for text in told] == [f"It repeats {first}", f"It overlaps {other}"[:29]]
    again = add(weekly="Sun", max_dph=3)
    assert set(ScheduledChange.objects.filter(finished_at=None)) == {other, again}


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({"start": 2, "end": 1, "max_dph": 1}, "not after its start"),
        ({"end": 9, "weekly": "Sun", "max_dph": 1}, "does not open"),
        ({"start": 1, "max_dhp": 1}, "did you mean max_dph"),
        ({"start": 1, "max_dph": -1}, "max_dph"),
        ({"start": 1, "min_instances": 21}, "above max_instances"),
        ({"start": 1}, "at least one setting"),
    ],
)
def test_a_change_that_could_not_work_is_refused_when_it_is_made(asked, cause):
    with pytest.raises(Invalid, match=cause):
        add(**asked)
    assert not ScheduledChange.objects.exists()
