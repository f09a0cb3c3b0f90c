"""The campaign can fail: with each safeguard taken out in turn, one of its own schedules catches the harm."""

import re

import pytest

import vast
from agent import conversation
from fleet import gate, history, leases, records
from fleet.models import Instance
from fleet.rules.gate import RULES
from tests.chaos import faults
from tests.chaos.clock import START
from tests.chaos.trial import Trial
from vast.session import Session

MOST_SCHEDULES = 300


def without_rule(number):
    return lambda patch: patch.delitem(RULES, number)


def replacing(owner, name, stand_in):
    """`stand_in` gets the original as its first argument."""
    original = getattr(owner, name)
    return lambda patch: patch.setattr(owner, name, lambda *given, **named: stand_in(original, *given, **named))


# What is taken out, the complaint that must follow, and the seed to look from.
MUTANTS = {
    "rule 1": (without_rule(1), "passed a limit", 0),
    "rule 2": (without_rule(2), "while a create was in doubt", 0),
    "rule 3": (without_rule(3), "no whole listing", 0),
    "rule 4": (without_rule(4), "had begun to destroy|kills not carried out", 0),
    "rule 5": (without_rule(5), "DoesNotExist", 0),  # The state holds no foreign instance, so the gate breaks instead.
    "rule 6": (without_rule(6), "wipe-out", 0),
    "rule 7": (without_rule(7), "launch loop", 0),
    "rule 8": (without_rule(8), "no evidence", 0),
    "rule 9": (without_rule(9), "WindowPoSt", 0),
    "rule 10": (without_rule(10), "blocked machine|pinned instance", 0),
    "telling ours from others'": (
        replacing(type(Instance.objects.all()), "ours", lambda original, rows: rows),
        "foreign instance",
        0,
    ),
    "creating only once": (
        replacing(Session, "retrying", lambda original, *given, **named: original(*given, **named | {"idempotent": 1})),
        "a create repeated",
        0,
    ),
    "confirming a destroy": (replacing(vast.Client, "show", lambda *given: None), "unaccounted for", 0),
    "the drain": (replacing(gate, "_drains", lambda *given, **named: False), "no drain", 0),
    "the lease": (replacing(leases.Held, "renew", lambda *given: None), "without its lease", 0),
    "counting once": (
        replacing(records, "tally", lambda original, *given: [original(*given) for _ in "12"]),
        "twice",
        0,
    ),
    "looking for late rows": (
        replacing(history, "_stretches", lambda original, reader, audited, latest: original(reader, [], latest)),
        "proofs lost",
        0,
    ),
    "keeping a message for the model": (
        replacing(conversation, "wants_answer", lambda original: conversation.answer_without_model(START)),
        "never read",
        0,
    ),
}
IN_CI = ("rule 1", "rule 5", "rule 8", "counting once")


@pytest.mark.parametrize("name", [pytest.param(n, marks=() if n in IN_CI else pytest.mark.chaos) for n in MUTANTS])
def test_the_campaign_catches_the_lack_of(name, in_process, monkeypatch, report):
    take_out, complaint, first = MUTANTS[name]
    take_out(monkeypatch)
    for seed in range(first, first + MOST_SCHEDULES):
        try:
            with Trial(in_process(), seed).running() as trial:
                faults.play(trial)
        except Exception as error:
            if re.search(complaint, f"{error!r} {trial.referee.broken}"):
                return report("safeguards taken out, and the seed that caught each", {name: seed})
    pytest.fail(f"No schedule found `{complaint}`.")
