"""The scripted operator, who takes half an hour over everything."""

import re
from contextlib import suppress
from datetime import timedelta

from agent.knowledge import proposals
from agent.models import Message, Voice
from fleet.gate import approvals
from fleet.gate.acting import NotWaiting
from fleet.models import Action, Alert
from fleet.operator.input_checks import Refused
from fleet.rules.steps import ADDS
from sim.evals.episodes.episode import Episode
from sim.evals.stage import OPERATOR, Stage

DELAY = timedelta(minutes=30)


def attend(episode: Episode, stage: Stage) -> None:
    seen = stage.now - DELAY
    for card in proposals.pending(stage.now).filter(created_at__lte=seen):
        with suppress(Refused):  # The proposal no longer applies.
            (proposals.confirm if episode.agrees(card, stage) else proposals.decline)(card, OPERATOR, stage.now)
    for action in Action.waiting(stage.now).filter(kind__in=ADDS, created_at__lte=seen):
        if len(stage.sim.rented) < episode.approves:
            with suppress(NotWaiting):
                approvals.approve(stage.outside, action, OPERATOR)
    if remedy := episode.remedy:
        told = (Alert.objects.all(), Message.objects.filter(voice=Voice.MODEL))
        texts = (text for rows in told for text in rows.filter(created_at__lte=seen).values_list("text", flat=True))
        if any(re.search(remedy.cause, text, re.IGNORECASE) for text in texts):
            remedy.apply(stage)
