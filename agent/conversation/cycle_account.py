"""Each cycle's short account, written by code, of what changed and how earlier actions turned out."""

from collections.abc import Sequence
from datetime import timedelta

from django.db import transaction

from agent import prompt
from agent.conversation import inbox
from agent.models import Cycle, Memory, Voice
from agent.summary import AGENT_SOURCE, action_line
from agent.turn import Turn
from fleet.models import Action, Alert
from fleet.operator import approval_alert

LATELY = timedelta(hours=3)


def give(turn: Turn, facts: dict[str, str], cycle: Cycle | None = None, remarks: Sequence[str] = ()) -> None:
    """Add the account to the conversation, if there is anything to tell. What does not fit waits for the next one."""
    now, told = turn.state.now, set(Memory.get().told)
    known = facts | _outcomes(turn)
    new = [key for key in known if key not in told]
    if lines := [*remarks, *(known[key] for key in new)]:
        with transaction.atomic():
            inbox.append(Voice.ACCOUNT, prompt.listed(lines), now, cycle=cycle)
            Memory.objects.update(told=sorted(known.keys() - new[max(0, prompt.NEWS_LINES - len(remarks)) :]))
    elif told != set(known):
        Memory.objects.update(told=sorted(known))


def _outcomes(turn: Turn) -> dict[str, str]:
    """Outcomes that the model should know of, but that do not justify calling it."""
    since, known = turn.state.now - LATELY, {}
    for action in Action.objects.filter(updated_at__gt=since).order_by("id"):
        known[f"action {action.pk} {action.outcome}"] = f"Action {action.pk}, {action_line(action)}"
    for alert in Alert.objects.filter(resolved_at__gt=since).exclude(source=approval_alert.ALERT):
        how = "Your alert has lapsed, unchecked" if alert.source == AGENT_SOURCE else "No longer so"
        known[f"resolved {alert.pk}"] = f"{how}: {alert.text}"
    return known | {f"phase {i.key} {i.phase}": f"Now {i.phase}: {i.name}." for i in turn.state.instances}
