"""Renting: the intent is stored first, then create is called once."""

import secrets
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta

from django.conf import settings
from django.db.models import Q

import vast
from fleet.clients import Outside
from fleet.machines.chosen_offers import Choice, Dearer, look_up
from fleet.models import Instance, Machine, Node, Offer, Outcome, Record, Worker, locked
from fleet.models.access import digest
from fleet.models.fields import storable
from fleet.money import ledger
from fleet.operator.input_checks import Refused
from fleet.operator.logs import clean
from fleet.rules import hindrances
from fleet.rules.hardware import Hardware
from fleet.rules.lifecycle import Cause, Kind, Phase, Signal
from fleet.rules.limits import download_cost
from fleet.rules.policy import COLOCATED, DEDICATED
from fleet.rules.ranking import config_of
from fleet.rules.state import FleetState
from fleet.sync import vast_listing, worker_reports
from worker.delivery import ONSTART

# A dedicated node avoids port 12300, which its host's own Curio may hold on every address.
CURIO_PORTS = {COLOCATED: 12300, DEDICATED: 12377}
REFUSED_FOR = timedelta(hours=1)
ERROR_LIMIT = 1000


@dataclass(frozen=True, slots=True)
class Order:
    """What to send with the create. It holds the instance's token, which is stored nowhere."""

    instance: Instance
    offer: vast.Offer
    disk_gb: int
    env: dict[str, str] = field(repr=False)


def reserve(offer: vast.Offer, state: FleetState, *, cause: Cause, min_rate: float, pinned: bool) -> Order:
    """Store the new instance and book its download, before Vast.ai is called. Call inside `locked()`."""
    policy, now, host = state.policy, state.now, hindrances.place(state)[0]
    token, record = f"phw_{secrets.token_urlsafe(32)}", Record.of(config_of(offer))
    record.belief = replace(record.belief, hardware=Hardware.of(offer))
    record.save()
    Machine.objects.filter(pk=offer.machine_id).update(location=storable(offer.location, 100))
    instance = Instance.objects.create(
        label=f"proofherd-{secrets.token_hex(6)}",
        phase=Phase.UNCONFIRMED,
        phase_since=now,
        created_at=now,
        pinned=pinned,
        machine_id=offer.machine_id,
        record=record,
        offer_id=offer.id,
        gpu_name=offer.gpu_name,
        num_gpus=offer.num_gpus,
        image=policy.image,
        layout=policy.layout,
        dph=offer.dph,
        disk_dph=offer.disk_dph,
        download_per_gb=offer.download_per_gb,
        ends_at=offer.ends_at,
        curio_address=_new_address(CURIO_PORTS[policy.layout]),
        token_hash=digest(token),
        facts={cause.value: True} if cause in (Cause.PROBE, Cause.SCOUT) else {},
        reports=bool(host or settings.PUBLIC_URL),
        min_rate=max(min_rate, policy.pass_mark(offer.dph)),
        asked_rate=min_rate,
    )
    # The download is as good as spent, so the budget counts it from now.
    ledger.book(instance, now, bandwidth=download_cost(offer, state))
    instance.save()
    Offer.objects.filter(machine_id=offer.machine_id).delete()
    if host:
        Node.objects.create(instance=instance, host_id=host)
    env = {**_env(instance, state), "PROOFHERD_TOKEN": token, "MIN_RATE": f"{instance.min_rate:g}"}
    return Order(instance, offer, policy.disk_gb, env)


def _env(instance: Instance, state: FleetState) -> dict[str, str]:
    if instance.layout == DEDICATED:  # A dedicated rental gets none of the cluster's or the operator's settings.
        return {
            "PROOFHERD_LAYOUT": DEDICATED,
            "PROOFHERD_URL": f"http://127.0.0.1:{instance.report_port}",
            "PROOF_PARAMS": ",".join(state.cluster.params(DEDICATED)),
        }
    return {
        **settings.WORKER_ENV,
        "PROOFHERD_URL": settings.PUBLIC_URL,
        "CURIO_LISTEN": instance.curio_address or "",
        "CURIO_NODE_NAME": instance.label,
        # The supervisor uses this limit if it cannot reach us when Curio is about to start.
        "CURIO_MAX_VERSION": worker_reports.newest_allowed(state.policy),
    }


def create(outside: Outside, order: Order) -> None:
    instance, vast_id, doubt = order.instance, None, "Vast.ai accepted it, and has yet to show it."
    try:
        vast_id = outside.vast.create(
            order.offer.id,
            image=instance.image,
            label=instance.label,
            disk_gb=order.disk_gb,
            env=order.env,
            onstart=ONSTART,
            image_login=settings.IMAGE_LOGIN,
        )
    except vast.Unclear as error:
        vast_id, doubt = error.instance_id, f"{_text(error)} The next listings will show whether it exists."
    except vast.VastError as error:
        _refused(outside, order, error)
        return
    row = None
    if vast_id:
        with suppress(vast.VastError):
            row = outside.vast.show(vast_id)
    with locked():
        instance.refresh_from_db()
        if row and instance.vast_id in (None, row.id):
            vast_listing.shown(instance, row, outside.clock.now())
        elif not instance.vast_id:
            instance.vast_id = vast_id
            instance.save()
            instance.settle(Kind.LAUNCH, Outcome.UNCONFIRMED, doubt, outside.clock.now())


def _refused(outside: Outside, order: Order, error: vast.VastError) -> None:
    moved = _moved(outside, order) if isinstance(error, vast.OfferGone) else ""
    instance, now = order.instance, outside.clock.now()
    with locked():
        instance.refresh_from_db()
        if instance.advance(Signal.CREATE_REFUSED, now):
            vast_listing.never_made(instance, _text(error) + moved, now)
            instance.save()
        if not moved and not isinstance(error, vast.AccountRefused | vast.AuthError | vast.RateLimited):
            # Avoid the machine for a while, or the plan would ask for the same offer in every cycle.
            machine = Machine.objects.filter(Q(avoid_until=None) | Q(avoid_until__lt=now), instances=instance)
            machine.update(avoid_until=now + REFUSED_FOR)


def _moved(outside: Outside, order: Order) -> str:
    """A sentence that names the offer's new id, or "". A changed id is no reason to avoid the machine."""
    try:
        offer = look_up(outside, Choice.of(order.offer), order.disk_gb)
    except Dearer as risen:
        offer = risen.offer
    except (Refused, vast.VastError):
        return ""
    return f" It is now offer {offer.id}, at ${offer.dph:.4f} an hour." if offer.id != order.offer.id else ""


def _text(error: vast.VastError) -> str:
    """The error's text, scrubbed again: the client hides whole values, but not a password inside one."""
    return clean(str(error), ERROR_LIMIT)


def _new_address(port: int) -> str:
    """A fresh listen address, by which Curio names the node.

    It is random, so that it is new even to a cluster that is older than our data.
    """
    while True:
        address = f"127.{1 + secrets.randbelow(254)}.{secrets.randbelow(256)}.{1 + secrets.randbelow(254)}:{port}"
        if not (Instance.objects.filter(curio_address=address) or Worker.objects.filter(address=address)):
            return address
