from django.contrib.admin.models import LogEntry
from django.db import connection

from fleet.models import Action, Instance, current_policy
from tests.fleet.admin.conftest import address, ask, confirm
from tests.support.orders import three_workers


def test_a_destroy_asks_and_reports_and_passes_a_pin_only_when_overridden(make_herd, operator, monkeypatch):
    herd = make_herd(demand=150, policy={"target_rate": 150})
    herd.sim.advance(hours=1)
    herd.cycle()
    pinned, free = rows = list(Instance.objects.all()[:2])
    destroys = Action.objects.filter(kind="destroy").order_by("id").values_list("vast_id", "rule", "author")
    ask(operator, "pin", [pinned])
    form, question = ask(operator, "destroy", rows)
    assert not destroys.exists()

    depths, outer, destroy = [], len(connection.atomic_blocks), herd.outside.vast.destroy
    monkeypatch.setattr(
        herd.outside.vast, "destroy", lambda id: (depths.append(len(connection.atomic_blocks)), destroy(id))[1]
    )
    form |= question.context["form"].initial
    report = operator.post(address(Instance), form)
    assert list(destroys.all()) == [(pinned.vast_id, 10, "operator"), (free.vast_id, None, "operator")]
    assert [result.key for result in report.context["overridable"]] == [pinned.pk]
    operator.post(address(Instance), form)
    assert depths == [outer]
    operator.post(address(Instance), {**form, "_selected_action": pinned.pk, "override": "on"})
    assert Action.objects.first().verdict == "The operator overrode rule 10."
    assert LogEntry.objects.filter(user__username="operator", change_message="Pin: done.").exists()


def test_parking_tells_of_the_replacement_and_stays_smaller_only_by_what_left(make_herd, operator):
    herd = three_workers(make_herd, min_instances=3)
    rows = list(Instance.objects.all()[:2])
    question = ask(operator, "stop", rows)[1].text
    assert ("The plan will rent" in question, "min_instances from 3 to 1" in question) == (True, True)
    report = confirm(operator, "stop", rows, stay_smaller="on").context["rows"]
    assert [row.answer.outcome for row in report] == ["draining", "refused"]
    assert (current_policy().min_instances, herd.run(minutes=10)) == (2, [])
