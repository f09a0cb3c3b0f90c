"""How `fleet` tells `agent` things, since it may not import it."""

from django.dispatch import Signal

# An operator has said something that the agent should hear and answer. Sent with `text`, `author` and `now`, and with
# `alert` for feedback on an alert or `action` for a rejected approval.
operator_spoke = Signal()
# A note, a directive or a lesson has changed.
words_changed = Signal()
# Sent with `now`. The answer is the ids of the instances whose removal the agent holds back.
holds_asked = Signal()
