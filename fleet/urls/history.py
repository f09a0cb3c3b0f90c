"""Answers about the past."""

from django.urls import path

from fleet.views import machine_list

urlpatterns = [
    path("machines", machine_list.machines, name="machines"),
]
