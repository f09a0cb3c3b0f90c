from django.db.models import Sum

from agent.knowledge import store
from agent.models import Knowledge, Message
from fleet.models import Note, Spend, current_policy
from fleet.money import ledger
from fleet.operator import notes
from fleet.rules.policy import Policy
from tests.agent.speaking import answer, direct
from tests.support.model import call


def test_it_can_tell_of_money_history_and_policy_in_a_window_of_8k(working, model, settings):
    settings.MODEL_WINDOW, policy = 8192, current_policy()
    instance = working.instance(working.sim.live[0])
    asked = [
        call("get_money", since=48, by="machine"),
        call("get_money", since="2001-01-01", until="2001-02-01T09:00+02:00"),
        call("get_history", machine_id=instance.machine_id),
        call("get_history", instance_id=404),
        call("get_policy"),
        call("get_policy", change="max_dph=0.6, offer_filter=num_gpus=1 dph<2"),
        call("get_policy", change={"paused": True}),
    ]
    answer(working, model, *asked)
    results = Message.objects.filter(voice="tool").order_by("id").values_list("text", flat=True)
    money, long_ago, history, unknown, settings_, lower, paused = results
    total = Spend.objects.aggregate(dollars=Sum(ledger.TOTAL), proofs=Sum("proofs"))
    assert total["proofs"] > 0
    assert f"${total['dollars']:.2f} spent, {total['proofs']} proofs" in money
    assert (money.count("\nMachine "), "2001-02-01 07:00 UTC, by whole hours: $0.00" in long_ago) == (2, True)
    assert f"Launch, asked by the rules: done. {instance.actions.get().reason[:60]}" in history
    assert ("Joined the cluster" in history, unknown) == (True, "We have no record of instance 404.")
    assert {line.partition("=")[0] for line in settings_.splitlines()} == set(Policy.model_fields)
    assert ("The plan will stop 1 instance" in lower, "we go on paying" in paused) == (True, True)
    assert current_policy() == policy


def test_bad_arguments_get_a_plain_error(idle, model):
    bad = [call("get_money", since=since) for since in ("last week", "-5", "0001-01-01T00:00+23:59", "2999-01-01", [])]
    bad += [call("get_money", by="gpu"), call("get_history", log_lines=-1), call("get_history", instance_id=10**30)]
    bad += [call("get_policy", change=change) for change in ("max_dhp=1", "max_dph=lots", "cheaper", [1], {"a": []})]
    bad += [call("revise", entry=entry) for entry in ("", "note", f"lesson {10**30}", "note 1")]
    results = answer(idle, model, *bad)
    assert [result for result in results if not result.startswith("Error:") or " failed (" in result] == []


def test_it_corrects_and_retires_its_own_entries_and_no_others(idle, model):
    now = idle.clock.now()
    own = {"author": "agent", "by_operator": False, "now": now}
    note, lesson = notes.add(1, "Slow.", **own), store.add("Boots are quick.", **own)
    edited = notes.edit(notes.add(2, "Slow.", **own), "Fast.", "ann", now)
    theirs, directive = notes.add(3, "Loud.", author="ann", by_operator=True, now=now), direct(idle, "Be thrifty.")
    calls = [
        call("revise", entry=str(entry)) for entry in (edited, theirs, directive, f"lesson {directive.pk}", lesson)
    ]
    results = answer(idle, model, *calls, call("revise", entry=str(note), text="Fast since May."))
    assert [result.startswith("Error:") for result in results] == 4 * [True] + 2 * [False]
    assert sorted(Note.objects.in_force(now).values_list("text", flat=True)) == ["Fast since May.", "Fast.", "Loud."]
    assert list(Knowledge.objects.in_force(now)) == [directive]
