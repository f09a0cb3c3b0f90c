from django.urls import path

from fleet.views import notes
from fleet.views.dashboard import dashboard

urlpatterns = [path("", dashboard, name="dashboard")]
urlpatterns += [
    path("machines/<int:machine_id>/notes", notes.of_machine, name="machine-notes"),
    path("machines/<int:machine_id>/notes/clear", notes.clear, name="notes-clear"),
    path("notes/add", notes.add, name="note-add"),
    path("notes/<int:note_id>/edit", notes.edit, name="note-edit"),
    path("notes/<int:note_id>/delete", notes.delete, name="note-delete"),
]
