"""The coming week."""

from django.urls import path

from fleet.views import schedule

urlpatterns = [
    path("schedule", schedule.page, name="schedule"),
    path("schedule/<int:change_id>/cancel", schedule.cancel, name="schedule-cancel"),
]
