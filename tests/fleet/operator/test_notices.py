import json
import logging
import threading
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from io import StringIO

import pytest
from django.core import serializers
from django.core.management import call_command

from fleet.gate import approvals
from fleet.leases import lease
from fleet.models import Action, Alert, LogLine, Notice, Status
from fleet.operator import alerts, notices
from fleet.rules.concerns import Concern, Severity
from fleet.scrub import scrub, secrets_in, urls_in
from proofherd import doctor
from sim.clock import ManualClock
from tests.support.loopback import free_port
from tests.support.model import call

SECRET = "T0aaaaBBBBccccDDDD1234"


class Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.tries += 1
        if self.server.status == 200:
            self.server.got.append(json.loads(body) if body else self.path)
        self.send_response(self.server.status)
        self.end_headers()

    do_GET = do_POST

    def log_message(self, *args):
        pass


@pytest.fixture
def hooks(db, settings):
    servers = [HTTPServer(("127.0.0.1", 0), Hook) for _ in range(2)]
    for server in servers:
        server.status, server.got, server.tries = 200, [], 0
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    settings.NOTIFY = [f"json://127.0.0.1:{server.server_port}/{SECRET}" for server in servers]
    settings.PUBLIC_URL = "https://herd.example"
    yield servers
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def clock():
    return ManualClock()


def alert(clock, severity=Severity.WARNING, text="Credit is low.", key="credit"):
    return alerts.raise_alert(Concern(key, severity, text), "test", clock.now())


def after(clock, minutes):
    clock.sleep(minutes * 60)
    notices.send(clock)


def titles(hook):
    return [message["title"].removeprefix("Proofherd: ") for message in hook.got]


def test_a_warning_reaches_each_target_once_with_a_link_back(hooks, clock):
    for minutes in (0, 1, 120):
        alert(clock)
        after(clock, minutes)
    for hook in hooks:
        assert [message["message"] for message in hook.got] == ["Credit is low.\nhttps://herd.example/activity/alerts"]


def test_a_failing_target_is_retried_with_backoff_even_once_resolved_and_its_url_stays_secret(hooks, clock, caplog):
    down, well = hooks
    down.status, tried = 500, []
    caplog.set_level(logging.INFO)
    alert(clock)
    for minute in range(16):
        before = down.tries
        after(clock, 1)
        tried += [minute] * (down.tries - before)
    assert tried == [0, 1, 3, 7, 15]
    alerts.sync([], "test", clock.now())
    down.status = 200
    after(clock, 30)
    after(clock, 30)
    assert (titles(down), titles(well)) == (["warning, since resolved"], ["warning"])
    assert "Could not deliver" in caplog.text
    assert SECRET not in caplog.text + serializers.serialize("json", [*Notice.objects.all(), *LogLine.objects.all()])


def test_a_critical_alert_repeats_until_acknowledged_and_keeps_quiet_while_snoozed(hooks, clock):
    raised, counts = alert(clock, Severity.CRITICAL), []

    def count_after(*waits):
        for minutes in waits:
            after(clock, minutes)
            counts.append(len(hooks[0].got))

    count_after(0, 29, 1)
    alerts.snooze(raised, "ada", clock.now(), timedelta(hours=2))
    count_after(119, 1)
    alerts.acknowledge(raised, "ada", clock.now())
    count_after(600)
    assert counts == [1, 1, 2, 2, 3, 3]
    assert titles(hooks[0])[-1] == "critical, still unacknowledged"


def test_a_rise_in_severity_notifies_again_even_after_an_acknowledgement(hooks, clock):
    first = alert(clock, Severity.INFO)
    after(clock, 1)
    alerts.acknowledge(first, "ada", clock.now())
    for severity in (Severity.WARNING, Severity.INFO, Severity.WARNING):
        alert(clock, severity)
        after(clock, 1)
    assert [message["type"] for message in hooks[0].got] == ["info", "warning", "warning"]


def test_a_strangers_text_mentions_nobody_and_makes_no_link(hooks, clock):
    alert(clock, text="<!channel> @everyone\n[pay](https://evil.example) <b>*now*</b>\u202e")
    after(clock, 0)
    text, link = hooks[0].got[0]["message"].split("\n")
    assert text == "＜!channel＞ ＠everyone ［pay］(https：//evil.example) ＜b＞＊now＊＜/b＞"
    assert link == "https://herd.example/activity/alerts"


def test_waiting_approvals_make_one_message_and_the_next_batch_another(make_herd, hooks):
    herd = make_herd(policy={"mode": "approve", "min_instances": 2, "target_rate": 0})

    def told():
        return [message["message"] for message in hooks[0].got if "approval:" in message["message"]]

    herd.cycle()
    assert hooks[0].tries == 0  # Neither monitor nor cycle waits on a target.
    call_command("cycle", stdout=StringIO())
    assert len(told()) == 1
    assert told()[0].startswith("Waiting for your approval: 2 actions.")
    for action in Action.objects.filter(outcome="awaiting_approval"):
        approvals.approve(herd.outside, action, "ada")
    herd.policy(min_instances=3)
    herd.run(minutes=5)
    after(herd.clock, 0)
    assert len(told()) == 2
    assert "1 action." in told()[1]


def test_only_a_completed_cycle_pings_and_a_failed_ping_breaks_nothing(make_herd, hooks, settings, caplog):
    herd = make_herd(demand=0)
    settings.PING_URL = f"http://127.0.0.1:{hooks[0].server_port}/{SECRET}"
    herd.cycle()
    with lease("cycle"):
        herd.cycle()
    assert hooks[0].got == [f"/{SECRET}"]
    settings.PING_URL = f"http://127.0.0.1:{free_port()}/{SECRET}"
    herd.run(minutes=5)
    assert Status.get().cycled_at == herd.clock.now()
    assert "PROOFHERD_PING_URL could not be reached" in caplog.text
    assert SECRET not in caplog.text


def test_urls_are_split_as_people_type_them_and_hidden_whole_or_in_part():
    urls = [f"json://127.0.0.1/{SECRET}", "mailto://ada:pw@localhost?to=a@localhost,b@localhost"]
    for between in (",", " ", ", ", "\n", '","'):
        assert urls_in(between.join(urls) + ",") == urls
    secrets = secrets_in({"PROOFHERD_NOTIFY": ",".join(urls)})
    assert scrub(f"POST /{SECRET} for {urls[1]}", secrets) == "POST /[hidden] for [hidden]"


def test_doctor_names_a_malformed_url_by_its_place_and_sends_nothing(hooks, settings):
    def finding():
        return next(found for found in doctor.examine() if found.subject == "Alerts")

    assert finding().status == "ok"
    settings.NOTIFY = [*settings.NOTIFY, f"slak://{SECRET}"]
    assert finding().status == "failed"
    assert "URL 3 of 3" in finding().text
    assert SECRET not in finding().text
    assert hooks[0].tries == 0


def test_an_alert_in_the_agents_words_says_so_in_the_message_and_on_the_page(hooks, clock, admin_client):
    alerts.raise_alert(Concern("agent:1", Severity.WARNING, "Raise max_dph."), "agent", clock.now())
    after(clock, 0)
    for shown in (hooks[0].got[0]["message"], admin_client.get("/activity/alerts").text):
        assert "The agent says: Raise max_dph." in shown


def test_an_alert_that_falls_and_rises_again_is_sent_again_even_if_it_was_quieted(hooks, clock):
    raised = alert(clock)
    after(clock, 1)
    quiets = (
        lambda: None,
        lambda: alerts.acknowledge(raised, "ada", clock.now()),
        lambda: alerts.snooze(raised, "ada", clock.now(), timedelta(days=1)),
    )
    for sent, quiet in enumerate(quiets, 1):
        quiet()
        for severity, news in ((Severity.WARNING, 0), (Severity.INFO, 0), (Severity.WARNING, 1)):
            alert(clock, severity)
            after(clock, 1)
            assert [message["type"] for message in hooks[0].got] == ["warning"] * (sent + news)


def test_the_approvals_alert_resolves_after_the_last_target_is_removed(make_herd, hooks, settings):
    herd = make_herd(policy={"mode": "approve", "min_instances": 1, "target_rate": 0})
    herd.cycle()
    notices.send(herd.clock)
    assert "approvals" in herd.alerts
    settings.NOTIFY = []
    herd.sim.advance(minutes=61)
    herd.monitor()
    assert (Action.objects.get().outcome, "approvals" in herd.alerts) == ("refused", False)


def test_the_agents_new_words_for_an_acknowledged_alert_are_a_new_alert(make_herd, hooks, model):
    herd = make_herd(demand=0)
    model.script(call("raise_alert", topic="fan", text="A fan is loud."))
    herd.cycle()
    first = alerts.acknowledge(Alert.objects.get(), "ada", herd.clock.now())
    for text in ("A fan is loud.", "Raise the budget."):
        alerts.raise_alert(Concern(first.key, first.severity, text), "agent", herd.clock.now())
        notices.send(herd.clock)
    rows = [(row.text, row.acknowledged_by, bool(row.resolved_at)) for row in Alert.objects.order_by("id")]
    assert rows == [("A fan is loud.", "ada", True), ("Raise the budget.", "", False)]
    assert [message["message"].splitlines()[0] for message in hooks[0].got] == ["The agent says: Raise the budget."]


def test_an_alert_links_to_the_console_and_not_to_the_workers_address(hooks, clock, settings):
    settings.CONSOLE_URL = "http://127.0.0.1:8000"
    alert(clock)
    notices.send(clock)
    assert "http://127.0.0.1:8000/activity/alerts" in str(hooks[0].got)
    assert settings.PUBLIC_URL not in str(hooks[0].got)
