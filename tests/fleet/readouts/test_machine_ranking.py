import re

import pytest

from fleet.models import Machine, Record
from tests.fleet.readouts.conftest import FORMULA, follow_csv, sheet

ADMIN = "/admin/fleet/machine/"


@pytest.fixture
def machines(viewer):
    """Machine 1 never proved, and 4 was never rented. Over both its records, 3 is cheaper than 2."""
    Machine.objects.bulk_create(Machine(id=n, location=FORMULA if n == 2 else "Oslo") for n in range(1, 5))
    for key, gpus, proofs, errors, dollars in ((1, 1, 0, 3, 1), (2, 1, 100, 0, 2), (3, 1, 10, 5, 9), (3, 2, 990, 5, 1)):
        Record.objects.create(
            machine_id=key, gpu_name="A40", num_gpus=gpus, proofs=proofs, errors=errors, dollars=dollars
        )


@pytest.mark.parametrize(
    ("order", "expected"),
    [("cost_per_proof", [3, 2, 1, 4]), ("-cost_per_proof", [2, 3, 1, 4]), ("-error_rate", [1, 3, 2, 4])],
)
def test_every_list_and_sheet_has_one_order_with_the_blanks_last(machines, viewer, order, expected):
    page = viewer.get("/machines", {"order": order})
    assert [int(key) for key in re.findall(r'href="/machines/(\d+)"', page.text)] == expected
    assert [row["machine_id"] for row in viewer.get("/api/machines", {"order": order}).json()["items"]] == expected
    columns = [getattr(each, "__name__", each) for each in viewer.get(ADMIN).context["cl"].list_display]
    admin = viewer.get(ADMIN, {"o": "-" * order.startswith("-") + str(columns.index(order.removeprefix("-")))})
    assert [row.pk for row in admin.context["cl"].result_list] == expected
    for each in (page, admin):
        assert ("$10.00" in each.text, "$20.00" in each.text) == (True, True)
        assert [int(row["machine_id"]) for row in follow_csv(viewer, each)] == expected


def test_a_sheet_follows_the_search_and_a_bad_order_is_named(machines, viewer):
    for path in ("/machines", ADMIN):
        (row,) = follow_csv(viewer, viewer.get(path, {"q": "hyperlink"}))
        assert (row["cost_per_proof"], row["gpus"], row["location"]) == ("0.02", "1x A40", f"'{FORMULA}")
    assert [row["cost_per_proof"] for row in sheet(viewer.get("/api/machines.csv"))] == ["", "0.02", "0.01", ""]
    assert "cannot be sorted by &#x27;luck" in viewer.get("/machines?order=luck").text
    assert viewer.get("/api/machines?order=luck").status_code == 422
