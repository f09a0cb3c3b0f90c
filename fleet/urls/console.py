"""The dashboard, offers and instances."""

from django.urls import path

from fleet.gate.orders import ORDERS
from fleet.views import dashboard, halting, instances, offers, remedies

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
]
