"""The dedicated layout: the hosts that run `nodes`, and each rental's link and Curio node there."""

from datetime import datetime

from django.db import models

from curio.types import HEARTBEAT_FRESH
from fleet.models.fields import SavesChanges, choices, moment
from fleet.models.instances import Instance
from fleet.rules.state import HostState, Link, NodeState


class NodeHost(models.Model):
    name = models.CharField(primary_key=True, max_length=100)
    started_at = models.DateTimeField()
    seen_at = moment(help_text="Empty once `nodes` has ended there.")
    capacity = models.PositiveIntegerField(default=0, help_text="How many nodes it can run.")
    curio_version = models.CharField(max_length=100, blank=True)
    problem = models.TextField(blank=True, help_text="Why it can start no node.")

    def __str__(self) -> str:
        return self.name

    def view(self, now: datetime) -> HostState:
        alive = self.seen_at is not None and abs(now - self.seen_at) <= HEARTBEAT_FRESH
        return HostState(self.name, alive, self.capacity, min(self.started_at, now), self.problem, self.curio_version)


class Node(SavesChanges):
    """A rental's Curio node and SSH link. The launch makes the row, and from then on only the node's host writes it."""

    instance = models.OneToOneField(Instance, models.CASCADE, primary_key=True, related_name="node")
    host = models.ForeignKey(NodeHost, models.PROTECT, related_name="nodes")
    link = models.CharField(max_length=10, choices=choices(Link), default=Link.DOWN.value)
    linked_at = moment(help_text="When its link last came up or went down.")
    answers = models.BooleanField(default=False, help_text="cuzk answers through the link.")
    cuzk_failed_at = moment(help_text="When cuzk last went away while the link stayed up.")
    running = models.BooleanField(default=False)
    cordoned = models.BooleanField(default=False, help_text="We may have cordoned it, so that is ours to undo.")
    trouble = models.TextField(blank=True, help_text="What has gone wrong on our host.")

    def __str__(self) -> str:
        return f"node of {self.instance}"

    @property
    def view(self) -> NodeState:
        return NodeState(self.host_id, Link(self.link), self.linked_at, self.answers, self.trouble)
