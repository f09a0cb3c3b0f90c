from datetime import timedelta

import pytest

from fleet.models import Action
from tests.fleet.readouts.conftest import FORMULA, HOUR, NOW, follow_csv, rental, sheet
from tests.support.pages import queries

TAB, ADMIN, API = "/activity/actions", "/admin/fleet/action/", "/api/agent/actions"
STOP = {"kind": "stop", "actor": "rules", "cause": "idle"}


@pytest.fixture
def story(viewer):
    def happen(reason, hours_ago, lasting=0, outcome="done", **fields):
        at = NOW - hours_ago * HOUR
        times = {"created_at": at, "updated_at": at + lasting * HOUR}
        Action.objects.create(**STOP, reason=reason, outcome=outcome, **times, **fields)

    first, second = rental(101, 1), rental(102, 2)
    happen("launch", 24 * 30, instance=first, machine_id=1)  # Vast.ai had yet to give it an id.
    happen("repeated", 30, lasting=20, count=240, outcome="refused", instance=second, vast_id=102, machine_id=2)
    happen("evening", 18.25, instance=first, vast_id=101, machine_id=1)  # 18:00 in Berlin
    happen("morning", 2, outcome="refused", vast_id=101, author=FORMULA)  # It had ended.


@pytest.mark.parametrize(
    ("query", "reasons"),
    [
        ({"instance_id": " #101 "}, "morning evening launch"),
        ({"machine_id": "1", "instance_id": ""}, "morning evening launch"),
        ({"machine_id": "1", "instance_id": "102"}, ""),
        ({"since": "yesterday 18:00", "until": "today 08:00"}, "evening repeated"),
        ({"since": "2026-03-29T16:00:01Z", "machine_id": "1"}, "morning"),
        ({"until": "2026-03-29"}, "evening repeated launch"),
        ({"since": "3h"}, "morning"),
    ],
)
def test_the_console_the_admin_the_api_and_their_sheets_agree(story, viewer, query, reasons):
    tab, admin, zoned = viewer.get(TAB, query), viewer.get(ADMIN, query), {**query, "tz": "Europe/Berlin"}
    sheets = follow_csv(viewer, tab), follow_csv(viewer, admin), sheet(viewer.get(f"{API}.csv", zoned))
    for rows in (tab.context["page"], admin.context["cl"].result_list):
        assert [action.reason for action in rows] == reasons.split()
    for rows in (viewer.get(API, zoned).json()["items"], *sheets):
        assert [action["reason"] for action in rows] == reasons.split()


def test_a_sheet_keeps_the_other_filters_and_text_as_text(story, viewer):
    for path, name in ((TAB, "outcome"), (ADMIN, "outcome__exact")):
        (row,) = follow_csv(viewer, viewer.get(path, {"instance_id": "instance 101", name: "refused"}))
        assert (row["created_at"], row["author"]) == ("2026-03-30T10:15:00+02:00", f"'{FORMULA}")
    assert viewer.get(API, {"since": "yesterday 18:00", "machine_id": 1}).json()["count"] == 1  # in UTC
    assert viewer.get(ADMIN).context["cl"].result_count == 3  # It opens on the last week.


@pytest.mark.parametrize(
    "query",
    [{"instance_id": "abc"}, {"machine_id": "9" * 30}, {"since": "soon"}, {"since": "today", "until": "yesterday"}],
)
def test_a_bad_filter_is_named_and_kept_and_shows_no_rows(story, viewer, query):
    name, typed = next(iter(query.items()))
    refused = viewer.get(API, query)
    assert (refused.status_code, name in refused.text) == (422, True)
    for path in (TAB, ADMIN):
        page = viewer.get(path, query).text
        assert f'name="{name}" value="{typed}"' in page
        assert "is not" in page or "is after" in page
        assert "evening" not in page


def test_queries_do_not_grow_with_rows(story, viewer):
    pages = [f"{path}?machine_id=1&since=yesterday" for path in (TAB, ADMIN, API, f"{API}.csv")]
    few = [queries(viewer, page) for page in pages]
    for n in range(5):
        at = NOW - timedelta(minutes=n)
        Action.objects.create(
            **STOP, outcome="done", instance=rental(200 + n, 1), machine_id=1, created_at=at, updated_at=at
        )
    assert [queries(viewer, page) for page in pages] == few
