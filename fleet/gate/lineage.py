"""Which earlier actions an action follows from."""

from datetime import timedelta

from django.db.models import Q

from fleet.models import Action, Outcome
from fleet.rules.lifecycle import Cause, Kind
from fleet.rules.steps import REMOVES
from fleet.snapshot import TAKEN

MADE_UP_WITHIN = timedelta(hours=3)
MEANT_TO_SHRINK = (Cause.IDLE, Cause.SURPLUS)


def link(action: Action) -> None:
    """Link the action to the previous one on its instance, and a launch to the oldest loss not yet replaced."""
    earlier = Action.objects.filter(pk__lt=action.pk)
    if action.instance_id and (previous := earlier.filter(instance=action.instance_id).first()):
        action.follows.add(previous)
    if action.kind == Kind.LAUNCH and action.outcome in TAKEN:
        removed = Q(kind__in=REMOVES, outcome__in=TAKEN) & ~Q(cause__in=MEANT_TO_SHRINK)
        failed = Q(kind=Kind.LAUNCH, outcome=Outcome.FAILED)
        losses = earlier.filter(removed | failed, updated_at__gt=action.updated_at - MADE_UP_WITHIN)
        if loss := losses.exclude(followed_by__kind=Kind.LAUNCH).last():
            action.follows.add(loss)
