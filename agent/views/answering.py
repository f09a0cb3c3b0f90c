"""Whether a message to the agent can be answered."""

from datetime import datetime

from django.conf import settings

from fleet import clients
from fleet.models import Status
from fleet.views.dashboard import CYCLE_STALE


def obstacles(now: datetime) -> list[str]:
    """Why no answer would come, with how to mend each cause. Backticks mark code."""
    found = []
    if unset := [f"`{name}`" for name in clients.missing()]:
        found.append(f"The agent does not run until you set {' and '.join(unset)}.")
    elif not (cycled := Status.get().cycled_at) or now - cycled > CYCLE_STALE:
        found.append("No cycle has run lately. Check that `proofherd serve` is running.")
    if not settings.MODEL:
        found.append("No model is set, and the rules cannot read messages. Use the policy, or set `PROOFHERD_MODEL`.")
    return found
