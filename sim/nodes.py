"""Stands in for `proofherd nodes`: it keeps the same rows by the same rules, and runs no ssh and no curio."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

from django.core.exceptions import ImproperlyConfigured
from django.db import DatabaseError

from fleet.models import Instance, Node, NodeHost, Status, current_policy
from fleet.nodes.keeper import AT_REST, GUARDED_FOR, SERVED
from fleet.rules import versions
from fleet.rules.lifecycle import Phase
from fleet.rules.policy import DEDICATED
from fleet.rules.state import Link
from fleet.sync import worker_reports
from fleet.sync.cluster_watch import layer_titles
from sim.account import Contract
from sim.simulator import CUZK_DOWN, Simulator
from sim.supervisors import Supervisors

FIRST_HOST = "cluster-host"


@dataclass
class Host:
    """A simulated host of nodes. A test sets these fields to make it misbehave."""

    capacity: int = 20
    version: str = ""  # by default the cluster's
    alive: bool = True
    links_cut: bool = False
    curio_exits: bool = False
    started_at: datetime | None = None


@dataclass
class Nodes:
    sim: Simulator
    supervisors: Supervisors
    hosts: dict[str, Host] = field(default_factory=lambda: {FIRST_HOST: Host()})
    cut: set[int] = field(default_factory=set)  # the instances whose link is cut
    _restarts: dict[int, int] = field(default_factory=dict)

    @property
    def host(self) -> Host:
        return self.hosts[FIRST_HOST]

    def tend(self) -> None:
        """One tick. As under `serve`, it does nothing while the layout is not in use, or a real `nodes` runs."""
        rented = {id: contract for id, contract in self.sim.rented.items() if contract.dedicated}
        if not (rented or _is_chosen()) or NodeHost.objects.exclude(name__in=self.hosts):
            return
        now, status = self.sim.clock.now(), Status.get()
        problems = {name: self._beat(name, host, now) for name, host in self.hosts.items()}
        served = set()
        for node in Node.objects.select_related("instance").filter(host__in=problems):
            instance, host = node.instance, self.hosts[node.host_id]
            if not host.alive:  # A dead host leaves its rows as they were.
                continue
            if instance.phase in SERVED and (contract := rented.get(instance.vast_id or 0)):
                served.add(instance.vast_id)
                self._tend(node, contract, host, problems[node.host_id] or _turn(instance, status, now))
            elif node.link != Link.DOWN or node.running:
                Node.objects.filter(pk=node.pk).update(**AT_REST)
        for id in rented.keys() - served:
            self.sim.stop_curio(id)

    def _beat(self, name: str, host: Host, now: datetime) -> str:
        if not host.alive:
            host.started_at = None
            return ""
        if not host.started_at:
            host.started_at = now
            Node.objects.filter(host=name).update(**AT_REST, trouble="")
        version = host.version or self.sim.cluster.settings.version
        refusal = versions.refusal(version, worker_reports.newest_allowed(current_policy()))
        problem = refusal and f"it {refusal}"
        NodeHost(name, host.started_at, now, host.capacity, version, problem).save()
        return problem

    def _tend(self, node: Node, contract: Contract, host: Host, must_wait: str) -> None:
        sim, id, now = self.sim, contract.rental.id, self.sim.clock.now()
        dialled = node.link == Link.UP or node.instance.shown.status == "running"
        linked = dialled and self.supervisors.is_up(contract) and not (host.links_cut or id in self.cut)
        if linked:
            self.supervisors.report_for(node.instance, contract)
            node.instance.refresh_from_db()
        instance, answers = node.instance, linked and sim.world.can_prove(contract.rental)
        if node.answers and not answers:
            sim.stop_curio(id, failing=CUZK_DOWN)
            node.cuzk_failed_at = now if linked else node.cuzk_failed_at
        exits = host.curio_exits or not set(layer_titles(DEDICATED)) <= sim.cluster.layers.keys()
        restarts, self._restarts[id] = self._restarts.get(id, instance.restarts), instance.restarts
        if host.curio_exits or not (answers and node.running) or instance.restarts > restarts:
            sim.stop_curio(id)
        wanted = instance.phase != Phase.DRAINING and instance.bench_passed and not instance.restraint
        node.trouble = node.trouble if linked else ""
        if wanted and answers and id in sim.world.without_curio:
            if not must_wait:
                worker_reports.running(instance.pk, now)
            node.trouble = must_wait or "its node exited with code 1: it cannot reach Lotus" * exits
            if not node.trouble:
                sim.start_curio(id, (instance.curio_address or "", instance.label), layer_titles(DEDICATED))
        node.linked_at = now if (node.link == Link.UP) != linked else node.linked_at
        node.link, node.answers = Link.UP if linked else Link.DOWN, answers
        node.running = id not in sim.world.without_curio
        if node.running and (node.cordoned or instance.takes_no_task):
            node.cordoned = instance.takes_no_task
            sim.cordon(instance.curio_address or "", node.cordoned)
            if not (node.cordoned and instance.cordoned_at):
                Instance.objects.filter(pk=instance.pk).update(cordoned_at=now if node.cordoned else None)
        node.save()


def _is_chosen() -> bool:
    with suppress(ImproperlyConfigured, DatabaseError):  # A test may have spoiled the policy.
        return current_policy().layout == DEDICATED
    return False


def _turn(instance: Instance, status: Status, now: datetime) -> str:
    if not status.read_at or now - status.read_at > GUARDED_FOR:
        return "its node waits for the monitor to read Curio"
    restraint = status.cluster.restraint(instance.layout)
    return restraint.text if restraint else ""
