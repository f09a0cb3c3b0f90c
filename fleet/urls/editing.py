"""Machines, their notes, and answers to alerts."""

from django.urls import path

from fleet.views import alert_answers, machines, notes

urlpatterns = [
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
