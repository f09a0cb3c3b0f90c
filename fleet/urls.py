"""The console's addresses."""

from django.urls import path

from fleet.gate.orders import ORDERS
from fleet.views import (
    alert_answers,
    costs,
    dashboard,
    halting,
    instances,
    machine_list,
    machines,
    notes,
    offers,
    remedies,
    schedule,
)

urlpatterns = [
    path("", dashboard.dashboard, name="dashboard"),
    path("dashboard/attention", dashboard.attention, name="dashboard-attention"),
    path("dashboard/charts", dashboard.charts, name="dashboard-charts"),
    path("halt", halting.question, name="halt"),
    path("halt/confirm", halting.halt, name="halt-confirm"),
    path("halt/banner", halting.banner, name="halt-banner"),
    path("resume", halting.resume, name="resume"),
    path("policy/mode", remedies.mode, name="mode"),
    path("policy/pause", remedies.pause, name="pause"),
    path("actions/<int:action_id>/approve", remedies.approve, name="action-approve"),
    path("actions/<int:action_id>/reject", remedies.reject, name="action-reject"),
    path("offers", offers.offers, name="offers"),
    path("offers/deploy", offers.deploy, name="offers-deploy"),
    path("offers/block", offers.block, name="offers-block"),
    path("instances/<int:vast_id>", instances.instance, name="instance"),
    path("instances/<int:vast_id>/log", instances.log, name="instance-log"),
    path("instances/<int:vast_id>/pipeline", instances.pipeline, name="instance-pipeline"),
    path("instances/<int:vast_id>/pin", instances.pin, name="instance-pin"),
    path("instances/<int:vast_id>/adopt", instances.adopt, name="instance-adopt"),
    *(
        path(f"instances/<int:vast_id>/{kind}", instances.order, {"kind": kind}, name=f"instance-{kind}")
        for kind in ORDERS
    ),
    path("costs", costs.costs, name="costs"),
    path("machines", machine_list.machines, name="machines"),
    path("schedule", schedule.page, name="schedule"),
    path("schedule/<int:change_id>/cancel", schedule.cancel, name="schedule-cancel"),
    path("alerts/<int:alert_id>/acknowledge", alert_answers.acknowledge, name="alert-acknowledge"),
    path("alerts/<int:alert_id>/snooze", alert_answers.snooze, name="alert-snooze"),
    path("machines/<int:machine_id>/notes", notes.of_machine, name="machine-notes"),
    path("machines/<int:machine_id>/notes/clear", notes.clear, name="notes-clear"),
    path("notes/add", notes.add, name="note-add"),
    path("notes/restore", notes.restore, name="notes-restore"),
    path("notes/<int:note_id>/edit", notes.edit, name="note-edit"),
    path("notes/<int:note_id>/delete", notes.delete, name="note-delete"),
    path("machines/<int:machine_id>", machines.machine, name="machine"),
    path("machines/<int:machine_id>/stance", machines.stance, name="machine-stance"),
]
