from django.urls import path

from agent.views import activity, steering
from agent.views.diagnose import diagnose

urlpatterns = [
    path("activity", activity.activity),
    path("activity/<slug:tab>", activity.activity, name="activity"),
    path("activity/actions/<int:action_id>", activity.action, name="action"),
    path("dashboard/agent", activity.latest, name="dashboard-agent"),
    path("messages/add", steering.say, name="message-add"),
    path("knowledge/add", steering.add, name="knowledge-add"),
    path("knowledge/<int:entry_id>/edit", steering.edit, name="knowledge-edit"),
    path("knowledge/<int:entry_id>/retire", steering.retire, name="knowledge-retire"),
    path("proposals/<int:proposal_id>/confirm", steering.confirm, name="proposal-confirm"),
    path("proposals/<int:proposal_id>/decline", steering.decline, name="proposal-decline"),
    path("holds/<int:hold_id>/lift", steering.lift, name="hold-lift"),
    path("instances/<int:vast_id>/diagnose", diagnose, name="instance-diagnose"),
]
