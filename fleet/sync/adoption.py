"""Makes a rental that someone else started ours, with the work that it has already done."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from ipaddress import ip_address

from fleet.clients import Outside
from fleet.models import Instance, Record, Worker, locked
from fleet.money import ledger
from fleet.rules.lifecycle import ENDED, Signal
from fleet.sync import observe, past_attempts

ADDRESS = re.compile(r"(?:https?://)?(\[[0-9a-f:.]+\]|[0-9a-f:.]+):([0-9]{1,5})/?")
FARTHEST_BACK = timedelta(days=90)


class BadAddress(ValueError):
    """The Curio address cannot be used. The message says why."""


class NotAdoptable(Exception):
    """The rental cannot be adopted. The message says why."""


@dataclass(frozen=True, slots=True)
class Adopted:
    instance: Instance
    past_attempts: int


def adopt(outside: Outside, vast_id: int, address: str = "", *, pin: bool = False) -> Adopted:
    """Adopt the rental, map it to its Curio address, or both. This is all or nothing, and safe to repeat.

    Raises BadAddress, NotAdoptable, Instance.DoesNotExist, VastError and CurioError.
    """
    address = address and parse_address(address)
    observe.observe(outside)
    if not (row := outside.vast.show(vast_id)):
        raise Instance.DoesNotExist(f"Vast.ai shows no instance {vast_id} on this account.")
    instance, now = _checked(vast_id, address), outside.clock.now()
    # Before the rental began, its address was someone else's.
    since = max(row.started_at or now - FARTHEST_BACK, now - FARTHEST_BACK)
    found = past_attempts.read(outside.curio, address, since, now) if address and not instance.curio_address else []

    with locked() as status:
        instance, now, counted = _checked(vast_id, address), outside.clock.now(), 0
        if not instance.ours:
            _take(instance, now)
        if address and not instance.curio_address:
            seen = Worker.objects.filter(address=address).values_list("last_contact", flat=True)
            if not (heard := [*seen, *(attempt.at for attempt in found)]):
                # An instance that was mapped to a mistyped address would look dead and be replaced.
                raise BadAddress(f"Curio knows no worker at {address}. Check it, or adopt now and map it later.")
            instance.curio_address, instance.heartbeat_at = address, min(max(heard), now)
            instance.pinned = instance.pinned and not instance.pinned_until_mapped
            instance.pinned_until_mapped = False
            counted = past_attempts.credit(instance, found, since, status.history_floor, now)
            if counted:
                _add_past_rent(instance, since)
        if pin:
            instance.pinned, instance.pinned_until_mapped = True, False
        instance.save()
    return Adopted(instance, counted)


def parse_address(text: str) -> str:
    try:
        if (match := ADDRESS.fullmatch(text.strip().lower())) and 0 < int(match[2]) < 2**16:
            ip_address(match[1].strip("[]"))
            return f"{match[1]}:{int(match[2])}"
    except ValueError:
        pass
    raise BadAddress(f"{text[:60]!r} is not a Curio address. Give its host_and_port, like 10.0.0.5:12300.")


def _checked(vast_id: int, address: str) -> Instance:
    instance = Instance.objects.filter(vast_id=vast_id).exclude(phase__in=ENDED).first()
    if not instance:
        raise NotAdoptable(f"Vast.ai's list of instances does not show {vast_id} yet. Try again in a minute.")
    if not instance.ours and (instance.shown.status != "running" or instance.halted):
        raise NotAdoptable(
            f"Only a running rental can be adopted, and {instance} is {instance.shown.status or 'loading'}."
        )
    if not instance.machine_id:
        raise NotAdoptable(f"Vast.ai does not show which machine {instance} is on yet. Try again in a minute.")
    if address and instance.curio_address not in (None, address):
        raise NotAdoptable(f"It is already mapped to {instance.curio_address}.")
    if address and (other := Instance.objects.filter(curio_address=address).exclude(pk=instance.pk).first()):
        raise NotAdoptable(f"{address} belongs to {other}.")
    return instance


def _take(instance: Instance, now: datetime) -> None:
    instance.ours, instance.reports, instance.record = True, False, Record.of(instance.config)
    instance.advance(Signal.ADOPTED, now)
    instance.end_reason = ""  # The Go manager may have taken it for killed.
    instance.billed_to = now  # Its ledger starts here.
    instance.pinned, instance.pinned_until_mapped = True, not instance.pinned
    instance.save()


def _add_past_rent(instance: Instance, since: datetime) -> None:
    """Estimate the rent behind the instance's past proofs.

    The estimate goes into its totals and its machine's, but into no budget or statement.
    """
    hours = max(0.0, ((instance.live_at or since) - since) / ledger.HOUR)
    ledger.add_to_totals(instance, instance.dph * hours, 0)
