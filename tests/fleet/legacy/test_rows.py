from datetime import UTC, datetime

import pytest

from fleet.legacy.rows import Cells


@pytest.mark.parametrize(
    "text",
    [
        "2026-03-01 10:00:00",
        " 2026-03-01T10:00:00Z\n",
        "2026-03-01 12:00:00.000000000+02:00",
        "2026-03-01 10:00:00 +0000 UTC",
        "2026-03-01 11:00:00 +0100 CET m=+1.5",
    ],
)
def test_a_time_is_read_as_sqlite_or_go_writes_it(text):
    assert Cells({"at": text}).moment("at") == datetime(2026, 3, 1, 10, tzinfo=UTC)


def test_an_id_is_read_as_people_type_it_and_never_guessed():
    assert {Cells({"id": cell}).whole("id") for cell in (42, 42.0, "42", " 042\r\n", "\u00a042")} == {42}
    for cell in (-42, 42.5, "4 2", "42,43", "m42", "４２", 2**63, "9" * 5000, float("inf")):
        cells = Cells({"id": cell})
        assert (cells.whole("id"), cells.unread) == (None, ["id"]), cell
