from datetime import UTC, datetime, timedelta

import pytest

from fleet.operator import periods
from fleet.operator.input_checks import Invalid

NOW = datetime(2026, 3, 30, 22, 30, tzinfo=UTC)  # It is already the 31st in Berlin.
BERLIN = periods.zone_of("Europe/Berlin")


@pytest.mark.parametrize(
    ("zone", "day", "start", "hours"),
    [
        ("", " Yesterday ", "2026-03-29T00:00", 24),
        ("Europe/Berlin", "yesterday", "2026-03-29T22:00", 24),
        ("Europe/Berlin", "2026/3/29", "2026-03-28T23:00", 23),
        ("Europe/Berlin", "2026-10-25", "2026-10-24T22:00", 25),
        ("America/Santiago", "2025-09-07", "2025-09-07T04:00", 23),  # That day had no midnight.
        ("Australia/Lord_Howe", "2025-10-05", "2025-10-04T13:30", 23.5),
        ("Etc/GMT 5", "2026-01-01T00:00:00Z", "2026-01-01T05:00", 24),
    ],
)
def test_a_day_runs_from_midnight_to_midnight(zone, day, start, hours):
    period = periods.days(day, day, periods.zone_of(zone), NOW)
    assert (period.start, period.end - period.start) == (datetime.fromisoformat(f"{start}Z"), timedelta(hours=hours))
    assert period.odd_hours == (None if hours == 24 else hours)


@pytest.mark.parametrize(
    "typed",
    [
        "2026-03-30T16:30Z",
        "2026-03-30 16:30 utc",
        "2026-03-30T18:30:00 02:00",
        "Yesterday at 18:30",
        "18:30",
        "Monday 18:30 CEST",
        "mon 17:30 Europe/London",
        "6h",
        "6 hours ago",
    ],
)
def test_a_time_is_read_as_people_and_addresses_write_it(typed):
    assert periods.times(typed, "", BERLIN, NOW).start == NOW - timedelta(hours=6)


def test_an_end_with_no_day_is_the_first_such_time_after_the_start():
    night = periods.times("sunday 22:00", "6:00", BERLIN, NOW)
    assert (night.start, night.end.replace(microsecond=0) - night.start) == (
        datetime(2026, 3, 29, 20, tzinfo=UTC),
        timedelta(hours=8),
    )


def test_the_ends_of_the_calendar_mean_always_and_nonsense_is_named():
    for read in (periods.days, periods.times):
        always = read("0001-01-01", "9999-12-31", BERLIN, NOW)
        assert (always.first_day, always.last_day, always.splits_an_hour) == (None, None, False)
        for typed in ("2026-02-30", "todayish", "yesterday 25:00", "25:00", "\0", "9" * 500):
            with pytest.raises(Invalid, match=r"^until: "):
                read("", typed, BERLIN, NOW)
