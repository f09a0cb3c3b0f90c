import re

from django.utils.html import escape

from fleet.models import Action, Alert, PolicyVersion


def test_the_anonymous_are_sent_to_log_in_even_from_a_refresh(client, db):
    assert client.get("/").url == "/login?next=/"
    assert client.get("/", headers={"HX-Request": "true"})["HX-Redirect"] == "/login?next=/"


def test_a_wrong_password_is_explained(client, admin_user):
    assert "correct username and password" in client.post("/login", {"username": "admin", "password": "no"}).text


def test_a_missing_or_stale_monitor_pass_is_said_plainly(admin_client, herd):
    assert "The monitor has not run yet" in admin_client.get("/").text
    herd.monitor()
    assert "The monitor " not in admin_client.get("/").text
    herd.sim.advance(minutes=12)
    assert "The monitor last ran 12 min ago" in admin_client.get("/").text


def test_the_dashboard_shows_the_fleet_and_why_without_calling_out(admin_client, herd, monkeypatch):
    state = herd.boot().state
    monkeypatch.delattr("tests.support.herd.connect")
    page = admin_client.get("/").text
    action = Action.objects.first()
    assert escape(state.demand.reason) in page
    assert "500 wanted" in page
    assert f"${sum(instance.dph for instance in state.instances):.2f} <small>an hour, limit $10.00" in page
    assert page.count(">working<") == len(state.instances) > 0
    assert escape(action.reason) in page
    assert escape(action.verdict) in page
    assert "simulated" not in page
    assert not re.search(r"<style|\sstyle=|<script(?![^>]* src=)", page)


def test_a_refresh_is_a_fragment_in_which_markup_stays_text(admin_client, herd):
    herd.policy(paused=True, max_dph=0, daily_budget=0)
    now = herd.clock.now()
    Alert.objects.create(key="x", severity="critical", text="<b>loud</b>", created_at=now, seen_at=now)
    fragment = admin_client.get("/", headers={"HX-Request": "true"}).text
    assert "<html" not in fragment
    assert "Paused." in fragment
    assert "&lt;b&gt;loud" in fragment


def test_an_invalid_stored_policy_is_named(admin_client):
    PolicyVersion.objects.create(values={"max_dph": -1}, author="test")
    assert "The stored policy is invalid (max_dph" in admin_client.get("/").text
