from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from fleet.operator.input_checks import Invalid
from fleet.operator.typed_times import read
from fleet.rules.words import when

BERLIN = ZoneInfo("Europe/Berlin")
SATURDAY = datetime(2026, 3, 28, 11, tzinfo=UTC)  # noon in Berlin, whose clocks go forward that night


def test_a_time_is_read_in_the_zone_unless_it_names_another():
    meanings = {
        "03-30 07:00": ("monday 9:00", "Mon 9am", "9am on Monday", "monday at 9", "2026-03-30T09:00", "30 March 9:00"),
        "03-30 09:00": (
            "2026-03-30T09:00Z",
            "2026-03-30t11:00+02:00",
            "monday 9:00 UTC",
            "monday 5:00 America/New_York",
        ),
        "03-29 11:00": ("24h", "in 1 day", "tomorrow 13:00"),
        "03-28 17:00": ("18:00", "saturday 6pm", "today 18:00", "'5h 60m'"),
        "04-04 16:00": ("next saturday 6pm",),
        "03-29 22:00": ("monday", "2026-03-30"),
    }
    for meant, ways in meanings.items():
        assert {typed: f"{read(typed, SATURDAY, BERLIN):%m-%d %H:%M}" for typed in ways} == dict.fromkeys(ways, meant)


def test_an_end_counts_from_its_start():
    start = read("monday 9:00", SATURDAY, BERLIN)
    assert read("17:00", SATURDAY, BERLIN, start) == read("for 8h", SATURDAY, BERLIN, start) == start.replace(hour=15)


@pytest.mark.parametrize(
    "name", ["Asia/Kolkata", "Asia/Shanghai", "Europe/Dublin", "Europe/London", "Asia/Dubai", "UTC"]
)
def test_a_time_that_a_page_prints_is_read_back_as_the_same_time(name):
    zone = ZoneInfo(name)
    for moment in (datetime(2026, 7, 6, 9, tzinfo=UTC), datetime(2027, 1, 4, 9, tzinfo=UTC)):
        assert read(when(moment, zone), SATURDAY, zone) == moment


def test_a_date_that_could_be_either_of_two_days_is_refused():
    for typed in ("05/01/2027", "5.1.27 9:00"):
        with pytest.raises(Invalid, match="either of two days"):
            read(typed, SATURDAY, BERLIN)
    assert [read(typed, SATURDAY, UTC).day for typed in ("25/01/2027", "05/05/2027", "2027-01-05")] == [25, 5, 5]
