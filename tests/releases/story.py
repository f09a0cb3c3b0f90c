"""A few hours of the real manager on the simulator, which leave a row in every table."""

import sqlite3
from contextlib import closing
from datetime import timedelta
from io import StringIO

from django.conf import settings
from django.contrib.auth.models import Group, Permission, User
from django.core.management import call_command
from django.test import Client, override_settings

import vast
from agent import detours
from agent.conversation import compaction, inbox
from agent.knowledge import holds, proposals, store
from agent.llm import model_client
from agent.models import Detour, Message, Proposal
from fleet.access.auth import set_role
from fleet.gate import Asker, Request, act
from fleet.machines import offers, stances
from fleet.models import Halt, Instance, MarketWork, Note, Role, Token, UntriedTask
from fleet.models.access import digest
from fleet.money.ledger import hour_of
from fleet.operator import alerts, logs, notes, notices, schedule
from fleet.readouts import diagnosis
from fleet.rules.concerns import Concern, Severity
from fleet.rules.gate import Actor
from fleet.rules.lifecycle import Kind
from fleet.rules.state import Stance
from fleet.sync import payments
from tests.support.databases import every_table
from tests.support.model import call, follow
from tests.support.payments import pay

DEMAND, NOWHERE = 100, "http://127.0.0.1:1"
PASSWORD, TOKEN = "a sample password", "a-sample-token"
NOTE = 'Fan rattles – 风扇 🙂\n\t"it\'s" 100% \\N  '
OPERATOR = {"author": "operator", "by_operator": True}


def play(herd, model):
    """It ends with two working instances and one that is gone, and with no model set."""
    herd.policy(mode="auto", image="example/worker:1", layout="dedicated", target_rate=DEMAND, max_dph=3.25)
    model.default = follow
    herd.sim.advance(hours=1)
    herd.cycle()
    _steer(herd, model)
    with override_settings(MODEL=""):
        herd.sim.top_up(50)
        herd.run(minutes=65, every=65)
        herd.run(minutes=15, every=7.5)
        _lose_one(herd)
        _import_legacy()
        _log_in()
        _sell(herd)
        offers.browse(herd.outside, vast.Query.parse("num_gpus=1"))
    settings.MODEL = ""
    alerts.raise_alert(Concern("sample", Severity.WARNING, "A sample alert."), "agent", herd.clock.now())
    herd.policy(time_zone="Europe/Berlin")
    schedule.add({"max_dph": 2}, "operator", herd.clock.now(), weekly="Sat-Sun")
    Halt.objects.create(created_at=herd.clock.now(), author="operator", ended_at=herd.clock.now())
    UntriedTask.objects.create(name="PoRep task 7", hours=0.5, passed_over_at=herd.clock.now())
    holds.place(
        "grow", f"note {Note.objects.get(text=NOTE).pk}", 0.01, "The fan.", herd.clock.now() - timedelta(hours=7)
    )
    Detour.objects.get_or_create(hour=hour_of(herd.clock.now()), cause=detours.DEARER, defaults={"dollars": 0.05})
    with override_settings(NOTIFY=[NOWHERE.replace("http", "json")]):
        notices.send(herd.clock)
    assert not (empty := [table for table, rows in every_table().items() if not rows]), empty


def _steer(herd, model):
    now = herd.clock.now()
    notes.add(1, NOTE, now=now, **OPERATOR)
    stances.set_stance(4, Stance.BLOCKED, "It overheats.", now, **OPERATOR)
    directive = store.add("Keep to five instances.", now=now, **OPERATOR)
    inbox.say("How is the fleet?", "operator", now)
    proposing = call("propose", directive_id=directive.pk, setting="max_instances", value="5")
    model.script([proposing, call("remember", text="Boots take an hour.")], "Two are booting.", "It rented two.")
    herd.cycle()
    proposals.confirm(Proposal.objects.get(), "operator", now)
    first = list(Message.objects.exclude(place=None).order_by("place")[:1])
    compaction.fold(model_client.Client(lambda: None, herd.clock.sleep), None, first, 8000, now)


def _lose_one(herd):
    lost = Instance.objects.get(machine=2)
    logs.append(lost, "curio", "The last line.", herd.clock.now())
    diagnosis.diagnose(herd.outside, lost.vast_id, Actor.OPERATOR, "operator")
    herd.sim.crash(lost.vast_id)
    herd.sim.advance(minutes=6)
    act(herd.outside, Request(Kind.DESTROY, "It crashed.", lost.vast_id), Asker(Actor.OPERATOR, override=True))
    herd.run(minutes=5)
    herd.clock.advance(timedelta(microseconds=123_456))
    herd.cycles(65, 1)


def _sell(herd):
    """The story's own work is on sectors, so its market rows are put in."""
    now = herd.clock.now()
    pay(herd, (5, 2**70), (6, 2**70 + 1), (8, 2**71))
    payments.read(herd.outside)
    MarketWork.objects.create(day=now.date(), instance=Instance.objects.first(), units=2.6)


def _import_legacy():
    with closing(sqlite3.connect(settings.HOME / "state.db")) as old:
        old.executescript("""
            CREATE TABLE instances (uuid, label, runner_id, state, min_rate, registered_at);
            CREATE TABLE counters (key, value);
            INSERT INTO counters VALUES ('runner_id_seq', 40);
            CREATE TABLE bad_hosts (machine_id, reason, added_at);
            INSERT INTO bad_hosts VALUES ('77', 'Too slow.', '2025-12-01 10:00:00');
        """)
    call_command("import_legacy", str(settings.HOME / "state.db"), stdout=StringIO())


def _log_in():
    user, browser = User.objects.create_user("operator", password=PASSWORD), Client(SERVER_NAME="localhost")
    set_role(user, Role.OPERATOR)
    user.user_permissions.add(Permission.objects.get(codename="view_alert"))
    Group.objects.get().permissions.add(Permission.objects.get(codename="view_note"))
    Token.objects.create(name="script", role=Role.VIEWER, hash=digest(TOKEN))
    for password in (PASSWORD, "wrong"):
        browser.post("/login", {"username": "operator", "password": password})
    browser.post("/admin/fleet/token/add/", {"name": "spare", "role": Role.VIEWER})
