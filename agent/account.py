"""Each cycle's short account, in code's words, of what changed and how earlier actions turned out."""

from collections.abc import Sequence
from datetime import timedelta

from django.db import transaction

from agent import conversation, prompt
from agent.models import Cycle, Memory, Voice
from agent.summary import AGENT_SOURCE, action_line
from agent.turn import Turn
from fleet import approvals
from fleet.models import Action, Alert

LATELY = timedelta(hours=3)


def give(turn: Turn, facts: dict[str, str], cycle: Cycle | None = None, remarks: Sequence[str] = ()) -> None:
    """Adds nothing if there is nothing to tell."""
    now, told = turn.state.now, set(Memory.get().told)
    known = facts | _outcomes(turn)
    if lines := [*remarks, *(text for key, text in known.items() if key not in told)]:
        with transaction.atomic():
            conversation.append(Voice.ACCOUNT, prompt.listed(lines), now, cycle=cycle)
            Memory.objects.update(told=sorted(known))
    elif told != set(known):
        Memory.objects.update(told=sorted(known))


def _outcomes(turn: Turn) -> dict[str, str]:
    """Worth knowing, but not worth a call."""
    since = turn.state.now - LATELY
    known = {f"phase {i.key} {i.phase}": f"Now {i.phase}: {i.name}." for i in turn.state.instances}
    for action in Action.objects.filter(updated_at__gt=since).order_by("id"):
        known[f"action {action.pk} {action.outcome}"] = f"Action {action.pk}, {action_line(action)}"
    for alert in Alert.objects.filter(resolved_at__gt=since).exclude(source=approvals.ALERT):
        how = "Your alert has lapsed, unchecked" if alert.source == AGENT_SOURCE else "No longer so"
        known[f"resolved {alert.pk}"] = f"{how}: {alert.text}"
    return known
