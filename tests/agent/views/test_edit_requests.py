"""What the browser tests of editing do not reach: the API, odd input, and the admin's lists."""

from datetime import timedelta

import pytest

from agent.conversation import inbox
from agent.knowledge import store
from agent.models import Knowledge, Message, Voice
from fleet import clock
from fleet.models import Alert, Instance, Machine, Note, Token, change_policy
from fleet.operator import alerts, notes
from fleet.rules.concerns import Concern, Severity
from tests.agent.knowledge.test_steering import enforce
from tests.fleet.admin.conftest import address

JSON = "application/json"


@pytest.fixture
def rented(db):
    now = clock.now()
    return Instance.objects.create(vast_id=900, machine=Machine.objects.create(id=7), created_at=now, phase_since=now)


def raise_alerts(*keys):
    return [alerts.raise_alert(Concern(key, Severity.INFO, key), "test", clock.now()) for key in keys]


def test_the_api_asks_no_questions_and_merges_nothing(admin_client, rented):
    for alert in raise_alerts("a", "b"):
        admin_client.post("/api/machine-notes/900", {"note": "Same"}, JSON)
        admin_client.post("/api/agent/knowledge", {"text": "Same"}, JSON)
        admin_client.post("/api/agent/messages", {"text": "Same"}, JSON)
        admin_client.post("/api/tokens", {"name": "Same", "role": "viewer"}, JSON)
        admin_client.post(f"/api/agent/alerts/{alert.pk}/ack", {"feedback": "Fine"}, JSON)
    made = Note.objects.filter(machine=900), Knowledge.objects, Message.objects, Token.objects
    assert [rows.count() for rows in made] == [2, 4, 4, 2]


def test_the_api_says_when_retiring_left_a_setting_in_force(admin_client):
    stuck, free = enforce(clock.now(), "max_instances", "30"), enforce(clock.now(), "max_dph", "5")
    change_policy({"min_instances": 25}, "bob")
    stayed, undone = (admin_client.delete(f"/api/agent/knowledge/{entry.pk}").json() for entry in (stuck, free))
    assert (stayed["state"], "cannot be undone" in stayed["warning"], undone["warning"]) == ("retired", True, "")


def test_the_same_message_is_new_after_an_answer_a_minute_or_from_another_operator(db):
    now = clock.now()
    message = inbox.say("Yes", "ann", now)
    later = now + timedelta(minutes=2)
    repeats = [inbox.repeats(*each) for each in ((" Yes\r\n", "ann", now), ("Yes", "bob", now), ("Yes", "ann", later))]
    message.answer = inbox.append(Voice.MODEL, "Are you sure?", now)
    message.save()
    assert [*repeats, inbox.repeats("Yes", "ann", now)] == [True, False, False, False]


@pytest.mark.parametrize(("path", "field"), [("/notes/add", "machine"), ("/admin/fleet/note/add/", "on_machine")])
def test_a_machines_id_is_read_as_people_type_it(admin_client, rented, path, field):
    for bad in ("seven", "0", "9" * 30, "-7", "7 8"):
        assert "whole number" in admin_client.post(path, {field: bad, "text": "x"}).text
    assert "is on machine 7" in admin_client.post(path, {field: "#900", "text": "x"}).text
    for typed in ({field: "Machine #12,345"}, {field: "900", "meant": "900"}):
        admin_client.post(path, {**typed, "text": "x"})
    assert sorted(Note.objects.values_list("machine", flat=True)) == [900, 12345]


def test_a_tokens_end_is_not_changed_unseen(admin_client):
    Token(name="script", role="viewer").mint()
    path = f"{address(Token)}{Token.objects.get().pk}/change/"
    form = {"version": admin_client.get(path).context["version"], "expires_at": "2099-01-01T00:00"}
    assert "now works until Thu 01 Jan 2099" in admin_client.post(path, form, follow=True).text
    assert "Stored now" in admin_client.post(path, {**form, "expires_at": ""}).text
    assert Token.objects.get().expires_at.year == 2099


def test_the_admins_lists_open_on_what_is_current(admin_client, rented):
    def listed(model, **query):
        return [str(row) for row in admin_client.get(address(model), query).context["cl"].result_list]

    now, by_ann = clock.now(), {"author": "ann", "by_operator": True}
    note, archived = (notes.add(3, text, **by_ann, now=now) for text in "ab")
    directive, retired = (store.add(text, **by_ann, now=now) for text in "ab")
    notes.delete(archived, "ann", now)
    store.retire(retired, "ann", now)
    alerts.acknowledge(raise_alerts("new", "known")[1], "ann", now)
    for name, ended in (("good", {}), ("revoked", {"revoked_at": now}), ("expired", {"expires_at": now})):
        Token(name=name, role="viewer", **ended).mint()
    Machine.objects.filter(id=3).update(stance="blocked", stance_expires_at=now)
    opening = [listed(model) for model in (Note, Knowledge, Alert, Token, Machine)]
    assert opening == [[str(note)], [str(directive)], ["new"], ["good"], ["machine 7", "machine 3"]]
    assert (listed(Machine, stance="blocked"), len(listed(Machine, stance="neutral"))) == ([], 2)
    assert (len(listed(Note, q="ann")), listed(Note, q="(" * 300)) == (2, [])
