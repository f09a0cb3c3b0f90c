from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from agent.knowledge import proposals, store
from agent.models import Cycle, Knowledge, Message
from agent.views.activity import TABS
from fleet.models import Action, Alert, Instance, Note, PolicyVersion, Summary, current_policy
from fleet.operator import notes

MARKUP = "<i>loud</i>"
PAGES = ["/", "/dashboard/attention", "/machines/1/notes", *(f"/activity/{tab}" for tab in TABS)]


def fill(now, numbers):
    for number in numbers:
        Summary.objects.create(text=MARKUP, created_at=now)
        Instance.objects.create(vast_id=number, phase="booting", phase_since=now, created_at=now, gpu_name=MARKUP)
        Alert.objects.create(key=str(number), severity="warning", text=MARKUP, created_at=now, seen_at=now)
        action = Action.objects.create(
            kind="stop", outcome="done", reason=MARKUP, vast_id=number, created_at=now, updated_at=now
        )
        cycle = Cycle.objects.create(started_at=now, answer=MARKUP)
        cycle.actions.add(action)
        Message.objects.create(created_at=now, voice="model", text=f"{MARKUP} turn {number}", cycle=cycle)
        store.add(MARKUP, author="ann", by_operator=True, now=now)
        for machine in {1, number}:
            notes.add(machine, MARKUP, author="ann", by_operator=True, now=now)
    return action


def test_pages_keep_markup_as_text_and_their_queries_constant(admin_client, herd):
    def queries(path):
        with CaptureQueriesContext(connection) as made:
            page = admin_client.get(path).text
        assert "&lt;i&gt;loud" in page, path
        assert MARKUP not in page, path
        return len(made)

    fill(herd.clock.now(), [1])
    paths = [*PAGES, "/dashboard/agent"]
    few = {path: queries(path) for path in paths}
    action = fill(herd.clock.now(), range(2, 14))
    assert {path: queries(path) for path in paths} == few
    assert "7 more on its page" in admin_client.get("/activity/notes").text
    story = admin_client.get(f"/activity/actions/{action.pk}").text
    assert "turn 13" in story
    assert "turn 12" not in story


def test_a_viewer_is_shown_nothing_that_posts(client, django_user_model, herd):
    fill(herd.clock.now(), [1])
    client.force_login(django_user_model.objects.create_user("viewer"))
    for path in PAGES:
        response = client.get(path)
        assert response.status_code == 200
        assert "hx-post" not in response.text, path
    assert client.post("/policy/pause", {"paused": "true"}).status_code == 403


@pytest.mark.parametrize(
    ("path", "form", "reason"),
    [
        ("/notes/add", {"machine": "x", "text": "a"}, "whole number"),
        ("/notes/add", {"machine": "1", "text": "a" * 2001}, "the limit is 2,000"),
        ("/messages/add", {"text": " "}, "empty"),
        ("/knowledge/add", {"text": "a\0"}, "U+0000"),
        ("/policy/mode", {"mode": "fast"}, "mode"),
        ("/policy/pause", {}, "paused"),
        ("/alerts/1/snooze", {"hours": "inf"}, "numbers of hours"),
    ],
)
def test_bad_input_gets_its_reason(admin_client, path, form, reason):
    response = admin_client.post(path, form)
    assert response.status_code == 422
    assert reason in response.text


def test_a_proposal_is_confirmed_once_and_ends_with_its_directive(admin_client, herd):
    admin_client.post("/knowledge/add", {"text": "Spend less"})
    directive = Knowledge.objects.get()
    admin_client.post(f"/knowledge/{directive.pk}/edit", {"text": "Spend $2 an hour at most"})
    proposal = proposals.propose(directive.pk, "max_dph", "2", herd.clock.now())
    assert "Spend $2 an hour at most" in admin_client.get("/dashboard/agent").text
    assert admin_client.post(f"/proposals/{proposal.pk}/confirm").status_code == 200
    assert (current_policy().max_dph, PolicyVersion.objects.first().author) == (2, "admin (scheduled change 1)")
    assert ">enforced<" in admin_client.get("/activity/knowledge").text
    assert admin_client.post(f"/proposals/{proposal.pk}/decline").status_code == 409
    admin_client.post(f"/knowledge/{directive.pk}/retire")
    assert current_policy().max_dph == 10


def test_a_snoozed_alert_leaves_the_dashboard_until_its_time(admin_client, herd):
    fill(herd.clock.now(), [1])
    admin_client.post(f"/alerts/{Alert.objects.get().pk}/snooze", {"hours": "1"})
    assert "loud" not in admin_client.get("/dashboard/attention").text
    herd.sim.advance(minutes=61)
    assert "loud" in admin_client.get("/dashboard/attention").text


def test_a_rejection_reaches_the_agent_and_cannot_then_be_approved(admin_client, herd):
    action = fill(herd.clock.now(), [1])
    Action.objects.update(outcome="awaiting_approval", expires_at=herd.clock.now() + timedelta(hours=1))
    admin_client.post(f"/actions/{action.pk}/reject", {"reason": "Too dear"})
    assert "Too dear" in admin_client.get("/activity/conversation").text
    late = admin_client.post(f"/actions/{action.pk}/approve")
    assert late.status_code == 409
    assert "Rejected by admin" in late.text
    admin_client.post(f"/notes/{Note.objects.get().pk}/delete")
    assert Note.objects.get().archived_by == "admin"


def test_a_directive_can_be_given_a_number_of_days(admin_client, herd):
    assert admin_client.post("/knowledge/add", {"text": "Spend less", "days": "soon"}).status_code == 422
    admin_client.post("/knowledge/add", {"text": "Spend less", "days": " 1.5"})
    assert Knowledge.objects.get().expires_at == herd.clock.now() + timedelta(hours=36)
    entry = Knowledge.objects.get()
    for days, lasts in (("", 1.5), ("7", 7)):
        admin_client.post(f"/knowledge/{entry.pk}/edit", {"text": f"Spend less for {lasts} days", "days": days})
        assert Knowledge.objects.get(text__contains=lasts).expires_at == herd.clock.now() + timedelta(days=lasts)
