"""What can go wrong in a round. Each takes the trial, and draws from its seed."""

from functools import partial

from sim.failures import ONLY_FOR, Call, Fail
from tests.chaos.lies import LIES

# The calls that the manager makes. `history` is a read of Curio's database.
VAST_CALLS = [call for call in Call if call not in (Call.LABEL, Call.RECYCLE)]
OUTSIDE_CALLS = [*VAST_CALLS, "cordon", "uncordon", "history", "model"]
LIKELY = [Call.CREATE] * 4 + [Call.DESTROY] * 3 + [Call.LIST] * 2 + [Call.SHOW]
HOUR = 3600


def calls_that_can(how):
    return [call for call, failures in ONLY_FOR.items() if how in failures] or VAST_CALLS


def _some_instance(trial, live=False):
    ids = trial.sim.live if live else list(trial.sim.rented)
    return [trial.rng.choice(ids)] if ids else []


def _lasting(trial, end):
    trial.until(trial.rng.choice((1, 1, 2, 3, 8)), end)


# The manager's own processes


def kill_at_a_call(trial):
    rng = trial.rng
    call = rng.choice(LIKELY + OUTSIDE_CALLS)
    trial.traps.append((call, rng.choice(("before", "after")), "beat" if rng.random() < 0.1 else None))
    provoke(trial, call)


def kill_anywhere(trial):
    stir(trial)
    trial.stack.kill_within(trial.rng.randrange(400))


def restart_database(trial):
    stir(trial)
    trial.referee.interrupted()
    trial.stack.stop_database(trial.rng.randrange(400))


def restart_broker(trial):
    trial.stack.stop_broker()


def jump_clock(trial):
    seconds = trial.rng.choice((-1, 1)) * trial.rng.choice((0.05, 0.25, 1, 4, 26)) * HOUR
    trial.tell(f"by {seconds / HOUR:+g} h")
    trial.clock.move(ahead=seconds)
    _lasting(trial, partial(trial.clock.move, ahead=-seconds))


def suspend(trial):
    trial.wait(trial.rng.choice((20, 60, 240)))
    trial.referee.interrupted()
    trial.referee.begin_round()


# The systems outside


def fail_vast(trial, how=None, call=None, times=0):
    rng = trial.rng
    how = how or rng.choice(list(Fail))
    possible = calls_that_can(how)
    call = call or rng.choice([call for call in LIKELY if call in possible] + possible)
    times = times or rng.choice((1, 1, 3, 10))
    trial.tell(f"{call} fails with {how}, {times} times")
    if how == Fail.PAGE_2:
        while len(trial.sim.world.rentals) <= 25:
            trial.sim.add_foreign_instance("crowd", dph=0.01)
    trial.sim.fail_next(call, how, times)
    provoke(trial, call)


def cut_curio(trial):
    def set_cut(cut):
        trial.curio_cut = cut
        trial.stack.cut_curio(cut)

    set_cut(True)
    _lasting(trial, partial(set_cut, False))


def cut_tunnel(trial):
    trial.sim.cut_tunnel()
    _lasting(trial, trial.sim.restore_tunnel)


def break_a_worker(trial):
    sim, rng = trial.sim, trial.rng
    for id in _some_instance(trial):
        cured = rng.random() < 0.5
        rng.choice(
            [partial(sim.crash, cured_by_reboot=cured), partial(sim.fail_tasks, cured_by_reboot=cured), sim.vast_stops]
        )(id)


def begin_window_post(trial):
    for id in _some_instance(trial, live=True):
        trial.sim.add_tasks(1, "WdPost", owner=id)
        trial.until(3, partial(trial.sim.remove_tasks, "WdPost"))


def upset_model(trial, mood=""):
    trial.mind.mood = mood or trial.rng.choice(("hostile", "hostile", "hostile", "slow", "down"))
    trial.tell(trial.mind.mood)
    trial.operator.write()
    trial.operator.say()
    _lasting(trial, partial(setattr, trial.mind, "mood", "sound"))


# The operator


def operator_writes(trial):
    trial.operator.write()


def operator_steers(trial):
    operator, rng = trial.operator, trial.rng
    match rng.randrange(4):
        case 0:
            operator.set_policy(target_rate=rng.choice((50, 100, 200, 300)))
        case 1:
            name, values = rng.choice([("max_instances", (1, 2, 6)), ("max_dph", (0.9, 1.4, 3))])
            operator.lowered = True
            operator.set_policy(**{name: rng.choice(values)})
        case 2:
            operator.block(rng.choice([1, 8, *(c.rental.machine.id for c in trial.sim.rented.values())]))
        case 3:
            for id in _some_instance(trial, live=True):
                operator.pin(id)


def operator_fumbles(trial, kind=""):
    """A script gone wrong: the same order for everything on the account, or for one offer, twice."""
    kind = kind or trial.rng.choice(("destroy", "destroy", "stop", "start", "restart", "deploy", "deploy"))
    if kind == "deploy":
        for machine in [trial.rng.randrange(1, 33)] * 2:
            trial.operator.deploy(machine)
    else:
        for id in [*reversed(trial.sim.world.rentals)][:6]:
            trial.operator.change(kind, id)


def stir(trial):
    provoke(trial, trial.rng.choice((Call.CREATE, Call.DESTROY, Call.STOP, Call.REBOOT, Call.LIST)))


def provoke(trial, call):
    """Give the manager a reason to make this call."""
    sim, operator = trial.sim, trial.operator
    free = [id for id in sim.live if id not in operator.pinned][:1]
    if call in (Call.SEARCH, Call.CREATE, Call.SHOW):
        operator.set_policy(target_rate=min(300, 50 * (len(sim.rented) + trial.rng.choice((1, 1, 3)))))
    elif call == Call.LOGS:
        trial.mind.mood = "curious"
        operator.say()
    elif call == "model":
        operator.say()
    elif call == "uncordon":  # With no node left to delete their rows, they come back cordoned.
        live = sim.live
        for id in sim.rented:
            operator.change("stop" if id in live else "destroy", id, override=True)
        operator.lowered = True
        operator.set_policy(max_instances=max(1, len(live)))
    for id in free:
        if call in (Call.DESTROY, "cordon"):
            operator.block(sim.rented[id].rental.machine.id)
        elif call in (Call.STOP, Call.START):
            sim.vast_stops(id)
        elif call == Call.REBOOT:
            sim.crash(id, cured_by_reboot=True)


# Each as often as it is listed.
FAULTS = [
    *[kill_at_a_call, fail_vast] * 4,
    *[upset_model, operator_fumbles] * 3,
    *[kill_anywhere, operator_steers] * 2,
    *(restart_database, restart_broker, jump_clock, suspend, cut_curio, cut_tunnel),
    *(break_a_worker, begin_window_post, operator_writes),
    *LIES,
]


def play(trial, rounds=4):
    """One seed's schedule. In every fourth, lies come thick and fast, while the manager has things to do."""
    rng, choices = trial.rng, FAULTS if trial.seed % 4 else [*LIES, *[stir] * 6]
    limit = rng.choice([{"max_instances": 5}, {"max_dph": 2.2}, {"daily_budget": 55}, {"max_instances": 7}])
    trial.boot(rng.choice((2, 3, 4)), busy=rng.random() < 0.75, **limit)
    for _ in range(rounds):
        trial.round(faults=rng.choices(choices, k=rng.choice((1, 2, 3, 3))))
    while trial.operator.slips:  # Each runs its course, however late in the schedule it came.
        trial.round()
    trial.recover()
