from fleet.models import ScheduledChange, current_policy
from tests.support.api import client_of

WEEKENDS = {"changes": {"max_dph": 4}, "weekly": "weekends", "from": "now", "until": "2026-02-01T00:00+01:00"}


def test_a_change_is_previewed_saved_once_foretold_and_cancelled(herd, operator):
    seen = operator.post("/api/schedule", WEEKENDS | {"preview": True}).json()
    assert seen == {
        "change": None,
        "message": "Not saved: max_dph=4 weekly Sat-Sun (UTC) until Sat 31 Jan 2026, 23:00 UTC.",
    }
    assert not ScheduledChange.objects.exists()
    made, again = (operator.post("/api/schedule", WEEKENDS).json()["change"] for _ in range(2))
    assert operator.get("/api/schedule").json()["items"] == [made] == [again]
    assert (made["changes"], made["state"], made["author"]) == ({"max_dph": "4"}, "waiting", "ada")
    week = [
        (each["start"], each["values"]["max_dph"]) for each in operator.get("/api/schedule/week").json()["stretches"]
    ]
    assert week == [("2026-01-05T00:00:00Z", "10"), ("2026-01-10T00:00:00Z", "4"), ("2026-01-12T00:00:00Z", "10")]

    viewer, address = client_of("viewer"), f"/api/schedule/{made['id']}"
    assert viewer.post("/api/schedule", WEEKENDS, "application/json").status_code == 403
    assert viewer.delete(address).status_code == 403
    assert operator.send("DELETE", address).json()["change"]["state"] == "cancelled"
    assert [viewer.get(f"/api/schedule?finished={which}").json()["count"] for which in ("false", "true")] == [0, 1]


def test_a_bad_request_names_its_cause_and_changes_nothing(herd, operator):
    refusals = [
        ({"changes": {"max_dph": 4}}, "Give a start, an end or a weekly window"),
        ({"changes": {"max_dph": 4}, "from": "now", "untill": "2h"}, "untill"),
        ({"changes": {"max_dph": [4]}, "until": "2h"}, "max_dph"),
        ({"changes": {"time_zone": "Mars"}, "until": "2h"}, "not a time zone"),
        ({"changes": {"offer_filter": "gpu_name=a\0"}, "until": "2h"}, "offer_filter"),
        ({"changes": {"max_dph": 4}, "from": "9998-01-01"}, "100 years"),
    ]
    for body, cause in refusals:
        reply = operator.post("/api/schedule", body)
        assert (reply.status_code, cause in reply.json()["error"]) == (422, True), reply.text
    assert (ScheduledChange.objects.count(), current_policy().max_dph) == (0, 10)
