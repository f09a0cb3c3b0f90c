from fleet.models import Instance
from tests.fleet.admin.conftest import confirm


def test_launches_are_approved_and_rejected_once(make_herd, operator):
    herd = make_herd(demand=150, policy={"target_rate": 150, "mode": "approve"})
    herd.sim.advance(hours=1)
    yes, no, *_ = herd.cycle().actions
    confirm(operator, "reject", [no], reason="Too dear.")
    results = confirm(operator, "approve", [yes, no]).context["rows"]
    assert {result.key: result.answer.outcome for result in results} == {yes.pk: "done", no.pk: "refused"}
    assert Instance.objects.get().offer_id == yes.offer_id
