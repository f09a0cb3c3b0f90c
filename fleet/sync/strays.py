"""Rentals that a Proofherd made and this database does not know, as after an old backup is restored."""

from datetime import datetime

from fleet.models import Instance, Worker
from fleet.operator import alerts
from fleet.rules.concerns import Concern, Severity

ALERT = "strays"  # the alert's key and source
OUR_LABEL = r"^proofherd-[0-9a-f]{12}$"
MOST_NAMED = 20


def keep_alert(now: datetime) -> None:
    """Alert on strays. They are never touched unasked, since another Proofherd on the account may be using them."""
    strays = list(Instance.objects.present().filter(ours=False, label__regex=OUR_LABEL).order_by("vast_id"))
    alerts.sync([_concern(strays)] if strays else [], ALERT, now)


def _concern(strays: list[Instance]) -> Concern:
    shown = strays[:MOST_NAMED]
    # A worker is named after its instance's label.
    addresses = dict(Worker.objects.filter(name__in=[row.label for row in shown]).values_list("name", "address"))
    names = [f"{row} (Curio address {addresses[row.label]})" if row.label in addresses else str(row) for row in shown]
    more = f", and {len(strays) - MOST_NAMED} more" if len(strays) > MOST_NAMED else ""
    dph = sum(row.disk_dph if row.halted else row.dph for row in strays)
    text = (
        f"Rentals with Proofherd's label that this database does not know bill ${dph:.2f}/h, outside your limits. "
        "An old backup was restored, or another Proofherd uses this account. "
        f"Adopt them, or destroy them at Vast.ai: {', '.join(names)}{more}."
    )
    return Concern(ALERT, Severity.CRITICAL, text)
