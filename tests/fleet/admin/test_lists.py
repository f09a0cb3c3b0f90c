from datetime import UTC, datetime

import pytest

from fleet.admin.readable import structure
from fleet.models import Instance, change_policy
from tests.fleet.admin.conftest import address

LIST = address(Instance)


@pytest.fixture
def rentals(db):
    """One that is present, and one that is gone."""
    then = datetime(2020, 7, 1, 22, 30, tzinfo=UTC)
    shared = {"gpu_name": "RTX 4090", "created_at": then, "phase_since": then, "dollars": 1234.567, "proofs": 12345}
    return [
        Instance.objects.create(vast_id=7000001, phase="stopped", download_per_gb=0.002, bench_rate=55.46, **shared),
        Instance.objects.create(vast_id=7000002, phase="gone", ended_at=then, **shared),
    ]


@pytest.mark.parametrize(
    ("query", "found", "hidden"),
    [
        ({}, [7000001], 1),
        ({"show": "nonsense"}, [7000001], 1),
        ({"show": "all", "o": "1"}, [7000001, 7000002], 0),
        ({"q": "Instance #7000002"}, [7000002], 0),
        ({"q": "7000002", "show": "current"}, [], 1),
        ({"phase__exact": "gone", "_facets": "True"}, [], 1),
    ],
)
def test_a_list_opens_on_what_is_current_and_says_what_it_hides(rentals, operator, query, found, hidden):
    page = operator.get(LIST, query)
    assert [row.vast_id for row in page.context["cl"].result_list] == found
    assert ("1 more is under" in page.text) == bool(hidden)


def test_values_are_shown_as_people_read_them_in_the_operators_zone(rentals, operator):
    change_policy({"time_zone": "Europe/Berlin"}, "ada")
    Instance.objects.update(phase="working")
    assert "not heard<" in operator.get(LIST).text
    page = operator.get(f"{LIST}{rentals[0].pk}/change/").text
    for value in ("2 Jul 2020, 00:30 CEST", "$1,234.57", "$0.0020", "12,345", "55 proofs/h", "7000001", "1× RTX 4090"):
        assert f">{value}<" in page, value


def test_stored_json_shows_its_times_and_keeps_its_text_as_text(db):
    shown = structure({"as_of": "2020-07-01T22:30:00Z", "odd": "2020-13-45T00:00:00Z", "<i>": ["<b>", 1]})
    for value in ("1 Jul 2020, 22:30 UTC", "2020-13-45T00:00:00Z", "&lt;i&gt;", "&lt;b&gt;, 1"):
        assert f">{value}<" in shown


def test_an_action_answers_for_every_ticked_row(rentals, operator):
    ticked = {"action": "pin", "index": 0, "_selected_action": [row.pk for row in rentals]}
    receipts = {each.level_tag: each.message for each in operator.post(LIST, ticked, follow=True).context["messages"]}
    assert receipts["success"].startswith("Instance 7000001: It is pinned")
    assert receipts["error"].startswith("Instance 7000002: Only a present instance")
    assert "1 of the ticked rows left" in operator.post(f"{LIST}?pinned__exact=0", ticked, follow=True).text
    everything = operator.post(LIST, {**ticked, "_selected_action": rentals[0].pk, "select_across": 1}, follow=True)
    assert [each.level_tag for each in everything.context["messages"]] == ["success"]


def test_a_form_left_open_does_not_undo_a_pin(rentals, operator):
    def save(**form):
        page = operator.post(f"{LIST}{rentals[0].pk}/change/", form, follow=True)
        return [each.message for each in page.context["messages"]], Instance.objects.get(pk=rentals[0].pk).pinned

    Instance.objects.update(pinned=True)
    assert save(**{"initial-pinned": "False"}) == (["Nothing was changed."], True)
    assert save(**{"initial-pinned": "True"}) == (["Instance 7000001: It is not pinned."], False)
