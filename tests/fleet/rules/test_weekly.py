from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from fleet.rules.weekly import parse


def test_a_window_is_read_as_people_type_it_and_its_text_reads_back():
    meanings = {
        "Sat-Sun": ("weekends", "sat,sun", "Saturday and Sunday", "every Sat – Sun"),
        "Mon-Fri 22:00-06:00": ("weekdays 22:00-06:00", "Mon to Fri 10pm-6am", "22:00-6:00 on weekdays"),
        "Fri 18:00-Mon 06:00": ("fri 18:00 - mon 6:00", "from Friday 6pm until Monday 6am"),
        "daily 09:00-17:00": ("9-17", "every day 9am-5pm"),
        "Mon,Wed 13:00-17:00": ("Mondays, Wednesdays 1-5pm",),
    }
    for text, ways in meanings.items():
        assert {parse(typed) for typed in ways} == {parse(text)}
        assert parse(text).text == text


@pytest.mark.parametrize(
    "typed", ["", "daily", "9-5", "Mon 9-9", "Mon 25:00-26:00", "Caturday", "Mon-", "a\0", "m" * 81]
)
def test_what_is_not_a_window_is_refused(typed):
    with pytest.raises(ValueError, match="is not a weekly window"):
        parse(typed)


@pytest.mark.parametrize(
    ("typed", "day", "in_utc"),
    [
        ("Sat-Sun", "03-27", "27 23:00 to 29 22:00"),  # 47 hours
        ("Sat-Sun", "10-23", "23 22:00 to 25 23:00"),  # 49 hours
        ("Sun 02:30-05:00", "03-27", "29 01:30 to 29 03:00"),  # The clocks skip 02:30, so it opens at 03:30.
        ("Sun 02:30-05:00", "10-23", "25 00:30 to 25 04:00"),  # They show 02:30 twice, and it opens at the first.
    ],
)
def test_a_window_follows_the_wall_clock_when_that_changes(typed, day, in_utc):
    now = datetime.fromisoformat(f"2026-{day}").replace(tzinfo=UTC)
    start, end = parse(typed).next_span(now, ZoneInfo("Europe/Berlin"))
    assert f"{start:%d %H:%M} to {end:%d %H:%M}" == in_utc
