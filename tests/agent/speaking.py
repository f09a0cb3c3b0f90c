"""The operator's words, and one turn of the scripted model."""

from agent.conversation import inbox
from agent.knowledge import store


def say(herd, text):
    return inbox.say(text, "ann", herd.clock.now())


def direct(herd, text, **options):
    return store.add(text, author="ann", by_operator=True, now=herd.clock.now(), **options)


def answer(herd, model, *calls):
    """The results of these calls, in a cycle that must have news."""
    model.script(list(calls), "Done.")
    herd.cycle()
    assert not model.replies
    return model.results
