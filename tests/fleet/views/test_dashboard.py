import re
from datetime import UTC, datetime, timedelta

from django.utils.html import escape

from fleet.models import Action, Alert, Instance, PolicyVersion, Trend
from fleet.models.trends import slot_of
from fleet.sync import trends
from fleet.views.charts import Series, line_chart


def test_the_anonymous_are_sent_to_log_in_but_a_refresh_gets_no_login_page(client, db):
    assert client.get("/").url == "/login?next=/"
    refresh = client.get("/", headers={"HX-Request": "true"})
    assert (refresh.status_code, refresh.text) == (401, "Your login has expired.")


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
    assert ">Working<" in page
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
    assert "&lt;b&gt;loud" in admin_client.get("/dashboard/attention").text


def test_an_invalid_stored_policy_is_named(admin_client):
    PolicyVersion.objects.create(values={"max_dph": -1}, author="test")
    assert "The stored policy is invalid (max_dph" in admin_client.get("/").text
    for path in ("/", "/offers"):
        assert "Mend it with <code>proofherd policy</code>." in admin_client.get(path).text


def test_a_boot_shows_its_stage_and_time_left_and_a_stranger_is_not_ours(admin_client, make_herd):
    herd = make_herd(policy={"target_rate": 30})
    herd.sim.advance(hours=1)
    herd.cycle()
    herd.sim.advance(minutes=30)
    herd.monitor()
    now = herd.clock.now()
    Instance.objects.update(phase_since=now - timedelta(minutes=30))
    assert "Booting, about 60 min left" in admin_client.get("/").text
    started = now - timedelta(minutes=10)
    Instance.objects.update(
        reports=True, stage="registered", registered_at=started, report={"progress": 0.25}, progress_at=now
    )
    Instance.objects.create(vast_id=77, ours=False, phase="working", phase_since=now, created_at=now)
    page = admin_client.get("/").text
    assert "Downloading parameters, 25%, about 30 min left" in page
    assert page.count(">not ours<") == 1
    assert ">Working<" not in page


def test_the_monitor_keeps_one_trend_a_slot_for_a_month(admin_client, herd):
    herd.sim.advance(hours=1)
    Trend.objects.create(slot=slot_of(herd.clock.now() - timedelta(days=32)), dph=1)
    herd.monitor()
    herd.monitor()
    assert Trend.objects.get().arriving == herd.state.demand.rate_1h > 0
    for name in ("day", "week", "month", "nonsense"):
        charts = admin_client.get("/dashboard/charts", {"range": name}).text
        assert f"Arriving <b>{herd.state.demand.rate_1h:.0f}</b>" in charts


def test_a_chart_averages_each_step_and_breaks_where_the_monitor_was_silent(db):
    start, hour = datetime(2026, 1, 1, tzinfo=UTC), timedelta(hours=1)
    for hours, dph in ((0, 1), (0.5, 3), (1, 4), (8, 1)):
        Trend.objects.create(slot=slot_of(start + hours * hour), dph=dph)
    seen = trends.averages(start, start + 10 * hour, hour)
    chart = line_chart("Cost", [Series(name, seen[name]) for name in ("dph", "live")], start, start + 10 * hour)
    assert [line["path"] for line in chart["lines"]] == ["M0 500L100 0h0M800 750h0"]
    assert chart["levels"] == ["4", "2", "0"]
