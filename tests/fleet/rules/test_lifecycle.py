"""Any event, in any order, at any time."""

from dataclasses import fields
from datetime import UTC, datetime, timedelta
from itertools import product
from random import Random

import pytest

from fleet.models import Action, Instance
from fleet.rules import lifecycle as rules
from fleet.rules.lifecycle import ENDED, FACTS, STATUS_GRACE, Cause, Kind, Life, Phase, Signal, Stage, after
from fleet.rules.limits import Commitment
from sim.simulator import Call, Fail, Machine
from tests.fleet.gate.test_gate import INSISTING, ask

START = datetime(2026, 1, 5, tzinfo=UTC)
EITHER = (False, True)
DEFAULTS = {field.name: field.default for field in fields(Life)}


def events(now):
    return [
        *Signal,
        *(rules.Listed(START, *shown) for shown in ((False, True), (True, False), (False, False))),
        *map(rules.Absent, EITHER),
        *(rules.Heard(now, *seen) for seen in product(EITHER, EITHER)),
        *map(rules.Reported, Stage),
        *(rules.Assessed(*found) for found in product(EITHER, repeat=3)),
        *map(rules.AskedToStart, EITHER),
        *map(rules.AskedToRestart, EITHER),
        *(
            rules.AskedToLeave(kind, Cause.ASKED, drain, halted)
            for kind, drain, halted in product((Kind.STOP, Kind.DESTROY), (None, timedelta(minutes=5)), EITHER)
        ),
    ]


def test_whatever_happens_what_bills_is_counted_and_only_what_was_asked_for_is_destroyed():
    random, seen, choices = Random(0), set(), events(START + timedelta(days=1))
    for _ in range(1000):
        life, now, to_destroy = Life(Phase.UNCONFIRMED, START), START, False
        for _ in range(40):
            event, before = random.choice(choices), life
            now += timedelta(minutes=random.choice((0, 1, 4, 15)))
            life = after(life, event, now)
            seen.add((before.phase, life.phase))
            if isinstance(event, rules.AskedToLeave) and life != before:
                to_destroy = event.kind == Kind.DESTROY
            elif event is Signal.DRAIN_CALLED_OFF and life != before:
                to_destroy = False
            assert to_destroy or not life.doomed
            if isinstance(event, rules.Listed):
                just_destroyed = life.was == Phase.DESTROYING and now - life.since < STATUS_GRACE
                assert life.phase not in ENDED or just_destroyed
                assert not (event.meant_to_run and life.phase == Phase.STOPPED)
            if life.phase != before.phase and life.phase in ENDED:
                assert isinstance(event, rules.Absent) or event is Signal.CREATE_REFUSED
            if life.phase != before.phase:
                ended = {name for name, phases in FACTS.items() if life.phase not in phases} - {"was", "fed_since"}
                assert {name: getattr(life, name) for name in ended} == {name: DEFAULTS[name] for name in ended}
            assert list(Stage).index(life.stage) >= list(Stage).index(before.stage)
    assert {phase for _, phase in seen} == set(Phase)
    assert {phase for was, phase in seen if was == Phase.GONE} == set(Phase) - {Phase.UNCONFIRMED, Phase.LOST}


def test_a_taken_gpu_is_forgotten_with_the_boot_that_met_it():
    life = after(Life(Phase.BOOTING, START), Signal.GPU_TAKEN, START)
    parked = after(life, rules.AskedToLeave(Kind.STOP, Cause.ASKED, halted=True), START)
    assert (life.gpu_taken, after(parked, rules.AskedToStart(), START).gpu_taken) == (True, False)


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2))])
def test_the_same_holds_through_the_database_and_vast(make_herd, seed):
    herd = make_herd(demand=160, machines=[Machine(n) for n in range(1, 7)], policy={"target_rate": 160}).boot()
    random, sim = Random(seed), herd.sim
    on_one = [
        sim.crash,
        sim.vast_stops,
        *(lambda id, kind=kind: ask(herd, kind, id, INSISTING) for kind in Kind if kind != Kind.LAUNCH),
        lambda id: sim.fail_next(random.choice([Call.DESTROY, Call.STOP, Call.LIST]), Fail.BAD_KEY),
        lambda id: herd.policy(max_instances=random.choice([1, 3, 20])),
    ]
    for _ in range(25):
        if sim.rented:
            random.choice(on_one)(random.choice(sorted(sim.rented)))
        sim.advance(minutes=random.choice([1, 5, 20]))
        herd.cycle()
        state = herd.state
        assert set(sim.rented) <= {instance.id for instance in state.instances}
        assert state.listing_error or sim.dph <= Commitment.of(state).dph + 1e-9
    destroyed = set(Instance.objects.exclude(vast_id=None).values_list("vast_id", flat=True)) - set(sim.rented)
    assert destroyed
    assert destroyed <= set(Action.objects.filter(kind="destroy", withdrawn=False).values_list("vast_id", flat=True))
