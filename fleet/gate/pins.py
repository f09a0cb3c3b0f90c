"""Pins, by which an operator keeps an instance from being removed."""

from datetime import datetime

from fleet.gate import drains
from fleet.models import Instance, locked
from fleet.operator import logs
from fleet.operator.input_checks import Refused
from fleet.rules.lifecycle import Cause, Phase


def set_pinned(instance: Instance, pinned: bool, author: str, now: datetime) -> Instance:
    """Pin or unpin the instance, and log who did it. Raises Refused."""
    with locked():
        instance.refresh_from_db()
        if not instance.ours or instance.ended_at:
            raise Refused(f"Only a present instance of ours can be pinned or unpinned, and {instance} is not one.")
        if not pinned and instance.pinned_until_mapped:
            raise Refused(f"Give {instance} its Curio address first: until then nothing shows whether it works.")
        if (instance.pinned, instance.pinned_until_mapped) != (pinned, False):
            instance.pinned, instance.pinned_until_mapped = pinned, False
            instance.save(update_fields=["pinned", "pinned_until_mapped"])
            logs.append(None, "manager", f"{author} {'pinned' if pinned else 'unpinned'} {instance}.", now)
        if (
            pinned and instance.phase == Phase.DRAINING and instance.life.cause not in (Cause.LIMIT, Cause.HALT)
        ):  # A limit or a halt outranks a pin.
            drains.recall(instance, f"{author} pinned it", now)
    return instance
