"""Every condition of the operator's filter counts."""

from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command

from fleet.models import Instance, PolicyVersion, current_policy
from fleet.operator import schedule
from fleet.rules.narrowing import narrowed
from sim.simulator import Machine
from vast import QueryError

CLASH = "gpu_name=A40 gpu_name=RTX_4090"


@pytest.fixture
def herd(make_herd):
    """Machines 1, 3 and 5 are in Sweden, Canada and the US."""
    herd = make_herd(machines=[Machine(1, "A40"), Machine(3), Machine(5)])
    herd.sim.advance(hours=1)
    return herd


def rented(herd):
    herd.cycle()
    return set(Instance.objects.values_list("machine", flat=True))


@pytest.mark.parametrize(
    ("text", "machines"),
    [
        ("geolocation!=SE geolocation!=CA", {5}),
        ("machine_id in [1,3] machine_id in [3,5]", {3}),
        ("machine_id>4 machine_id>2", {5}),
        ("id=10000003", {3}),
        ("id!=10000003 id!=10000005", {1}),
    ],
)
def test_only_what_meets_every_condition_is_rented(herd, text, machines):
    herd.policy(offer_filter=text)
    assert rented(herd) == machines


def test_conditions_that_cannot_all_hold_are_refused_when_set(herd, admin_client):
    before, body = current_policy(), {"offer_filter": CLASH}
    with pytest.raises(CommandError, match="No offer can meet gpu_name=A40 and gpu_name=RTX_4090"):
        call_command("policy", f"offer_filter={CLASH}")
    assert admin_client.patch("/api/policy", body, "application/json").status_code == 422
    assert admin_client.post("/api/policy/preview", body, "application/json").status_code == 422
    form = admin_client.post("/admin/fleet/policyversion/add/", before.as_text() | body)
    assert "No offer can meet" in form.context["form"].errors["offer_filter"][0]
    assert current_policy() == before


def test_a_stored_one_keeps_its_meaning_with_an_alert_until_it_is_set_again(herd, admin_client):
    PolicyVersion.objects.create(values=current_policy().model_dump(mode="json") | {"offer_filter": CLASH})
    herd.policy(max_dph=9)
    schedule.add(
        {"offer_filter": "dph<2"}, "ada", now := herd.clock.now(), ends_at=now + timedelta(minutes=1), proposed=True
    )
    herd.sim.advance(minutes=2)
    assert (rented(herd), current_policy().offer_filter) == ({3, 5}, CLASH)
    assert "read as: gpu_name=RTX_4090" in herd.alerts["offer_filter"].text
    assert "No offer can meet" in admin_client.get("/offers").text
    herd.policy(offer_filter="gpu_name in [A40,RTX_4090]")
    herd.monitor()
    assert "offer_filter" not in herd.alerts


def test_a_proposal_joins_the_filter_unless_it_contradicts_it():
    assert narrowed("num_gpus in [1,2]", "num_gpus in [2,4]") == "num_gpus in [1,2] num_gpus in [2,4]"
    assert narrowed("geolocation!=CN geolocation!=RU", "geolocation!=KP") == "geolocation notin [CN,RU,KP]"
    with pytest.raises(QueryError, match="No offer can meet"):
        narrowed("dph<0.5", "dph>0.9")
