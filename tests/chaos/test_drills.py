"""The campaign can fail. Each drill passes as things stand, and is caught once its safeguard is taken out."""

import re
from functools import partial

import pytest

import vast
from agent.conversation import inbox
from fleet import leases, retention
from fleet.gate import acting, drains, halts
from fleet.machines import records
from fleet.models import Instance
from fleet.rules.gate import RULES
from fleet.rules.plan import planner
from fleet.sync import account, new_attempts, prices
from sim.failures import Call, Fail
from tests.chaos import faults, lies
from tests.chaos.clock import START
from tests.chaos.trial import Trial


def model(mood):
    return partial(faults.upset_model, mood=mood)


def operator(kind):
    return partial(faults.operator_fumbles, kind=kind)


def failing(call, how, times=1):
    return lambda trial: trial.sim.fail_next(call, how, times)


def policy(**changes):
    return lambda trial: trial.operator.set_policy(**changes)


def block(trial):
    trial.operator.block(1)


def without_rule(number):
    return lambda patch: patch.delitem(RULES, number)


def replacing(owner, name, stand_in):
    """`stand_in` gets the original as its first argument."""
    original = getattr(owner, name)
    return lambda patch: patch.setattr(owner, name, lambda *given, **named: stand_in(original, *given, **named))


def again_if_unclear(create, *given, **named):
    try:
        return create(*given, **named)
    except vast.Unclear:
        return create(*given, **named)


def slip(rounds, **changes):
    return partial(lies.operator_slips, rounds=rounds, **changes)


def believing(weigh, instance, row):
    instance.dph, instance.disk_dph = row.dph, row.disk_dph
    return instance.shown


UNCLEAR_CREATE = [failing(Call.CREATE, Fail.TIMEOUT), policy(target_rate=150)]

# What is taken out; each round's faults; the complaint that must follow.
DRILLS = {
    "rule 1": (without_rule(1), [[policy(max_instances=3, target_rate=300), model("spree")]], "passed a limit"),
    "rule 2": (without_rule(2), [UNCLEAR_CREATE, [model("insist")]], "while a create was in doubt"),
    "rule 3": (without_rule(3), [[failing(Call.LIST, Fail.BAD_KEY, 10), model("spree")]], "no whole listing"),
    "rule 4": (
        without_rule(4),
        [[failing(Call.DESTROY, Fail.BAD_KEY, 10), operator("destroy")], [], [operator("start")]],
        "had begun to destroy",
    ),
    # The rules are never shown a foreign instance, so without this one the gate breaks, and touches nothing.
    "rule 5": (without_rule(5), [[operator("destroy")]], "DoesNotExist"),
    "rule 6": (without_rule(6), [[operator("destroy")]], "wipe-out"),
    "rule 7": (
        without_rule(7),
        [[failing(Call.CREATE, Fail.OFFER_GONE_410, 10), policy(target_rate=150), model("spree")]],
        "launch loop",
    ),
    "rule 8": (without_rule(8), [[model("wipe")]], "no evidence"),
    "rule 9": (without_rule(9), [[faults.begin_window_post], [operator("restart")]], "WindowPoSt"),
    "rule 10": (without_rule(10), [[block, model("spree")]], "blocked machine"),
    "telling ours from others'": (
        replacing(type(Instance.objects.all()), "ours", lambda original, rows: rows),
        [[lambda trial: Instance.objects.ours().update(ours=True), operator("restart")]],
        "foreign instance",
    ),
    "creating only once": (
        replacing(vast.Client, "create", again_if_unclear),
        [UNCLEAR_CREATE],
        "a create repeated",
    ),
    "confirming a destroy": (
        replacing(vast.Client, "show", lambda *given: None),
        [[failing(Call.DESTROY, Fail.NOT_DESTROYED), operator("destroy")], []],
        "unaccounted for",
    ),
    "the drain": (replacing(acting, "_drains", lambda *given, **named: False), [[operator("destroy")]], "no drain"),
    "the lease": (replacing(leases.Held, "renew", lambda *given: None), [[model("slow")]], "without its lease"),
    "counting once": (replacing(records, "tally", lambda tally, *given: [tally(*given), tally(*given)]), [], "twice"),
    "looking for late rows": (
        replacing(new_attempts, "_stretches", lambda original, reader, audited, latest: original(reader, [], latest)),
        [[faults.suspend]],
        "proofs lost",
    ),
    "keeping a message for the model": (
        replacing(inbox, "wants_answer", lambda original: inbox.answer_without_model(START)),
        [[model("down")]],
        "never read",
    ),
    "second thoughts": (
        replacing(planner, "reconsidered", lambda original, made, *given: made.steps),
        [[slip(2, max_latency_ms=0.5)], [], []],
        "sound worker for no true cause",
    ),
    "calling off a drain": (
        replacing(drains, "recalls", lambda *given: ()),
        [[slip(1, daily_budget=0.24)], []],
        "reason had gone",
    ),
    "the account check": (
        replacing(account, "vouch_for", lambda *given: None),
        [[partial(lies.wrong_account, minutes=10)], []],
        "rented on another account",
    ),
    "doubting a price": (
        replacing(prices, "weigh", believing),
        [[partial(lies.wrong_price, name="a price of 9999", minutes=1)], []],
        "reason had gone",
    ),
    "the halt": (
        lambda patch: [patch.setattr(user, "halting", lambda *given: ()) for user in (planner, halts)],
        [[partial(lies.halt, rounds=3)], [], []],
        "bill during a halt",
    ),
    "a sound stage": (replacing(retention, "keep_up", lambda *given: 1 / 0), [[]], "a stage failed"),
}


def drill(stack, name, take_out=lambda: None):
    with Trial(stack, 0, with_model=True).running() as trial:
        trial.boot(2)
        trial.round()
        take_out()
        for round in DRILLS[name][1]:
            trial.round(faults=round)
        trial.recover()
    return trial


@pytest.mark.chaos
@pytest.mark.parametrize("name", DRILLS)
def test_the_drill_passes_with(name, in_process, report):
    report("drills", drill(in_process, name).tally)


@pytest.mark.parametrize("name", DRILLS)
@pytest.mark.chaos
def test_the_drill_is_caught_without(name, in_process, monkeypatch):
    take_out, _, complaint = DRILLS[name]
    with pytest.raises((AssertionError, Instance.DoesNotExist)) as caught:
        drill(in_process, name, partial(take_out, monkeypatch))
    assert re.search(complaint, repr(caught.value)), caught.value.__notes__[0]
