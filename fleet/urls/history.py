"""Answers about the past."""

from django.urls import path

from fleet.views import costs, machine_list

urlpatterns = [
    path("costs", costs.costs, name="costs"),
    path("machines", machine_list.machines, name="machines"),
]
