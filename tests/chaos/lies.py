"""Faults that break nothing: something false is said, or an operator slips, and it is taken back minutes later."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import partial

from sim.account import Account
from sim.failures import Call
from sim.vast_calls import Calls, VastSettings
from sim.vast_server import VastServer
from sim.wire import Reply
from sim.world import World

MINUTES = (1, 1, 7, 14)  # so that one, two or three passes hear it
OTHER_ACCOUNT = 9001
DAY = 86400
RENT, TRAFFIC = ("dph_total", "dph_base", "storage_total_cost"), ("inet_down_billed", "inet_up_billed")
DATES = ("start_date", "end_date")


def times(factor, *names):
    return lambda row: {name: row[name] * factor for name in names if row.get(name)}


def plus(amount, *names):
    return lambda row: {name: row[name] + amount for name in names if row.get(name)}


# What each does to an instance's row.
PRICES = {
    "a price of 9999": lambda row: {"dph_total": 9999},
    "thrice the price": times(3, *RENT),
    "a third dearer": times(1.3, *RENT),
    "a third cheaper": times(0.7, *RENT),
    "a price in hundreds": times(0.01, *RENT),
    "a price in cents": times(100, *RENT),
    "a price by the day": times(24, *RENT),
    "a disk's price by the month": times(720, "storage_total_cost"),
}
FIGURES = {
    "traffic in bytes": times(1000, *TRAFFIC),
    "a traffic counter that wrapped": lambda row: dict.fromkeys(TRAFFIC, 2**32),
    "traffic priced by the terabyte": times(1024, "inet_down_cost", "inet_up_cost"),
    "dates in milliseconds": times(1000, *DATES),
    "dates in 1970": lambda row: dict.fromkeys(DATES, 1),
    "dates a year early": plus(-365 * DAY, *DATES),
    "dates a year late": plus(365 * DAY, *DATES),
    "a contract that ends as it starts": lambda row: {"end_date": row["start_date"]},
}
CURIO_DATES = {
    "harmony_task_history": ("posted", "work_start", "work_end"),
    "harmony_task": ("posted_time", "update_time"),
    "harmony_machines": ("last_contact",),
}
SLIPS = [
    *({"daily_budget": dollars} for dollars in (0.24, 2.4)),
    *({"max_dph": dollars} for dollars in (0.01, 0.5)),
    *({"max_instances": count} for count in (0, 1)),
    *({"target_rate": rate} for rate in (0, 5, 5000)),
    {"idle_rate": 2000, "idle_minutes": 0},
    {"idle_rate": 2000, "idle_minutes": 0, "park_hours": 0},
    {"park_hours": 0},
    {"park_hours": 0, "target_rate": 5},
    {"image": "example/wroker:1"},
    {"max_latency_ms": 0.5},
]


@dataclass
class Lie:
    kind: str
    until: datetime
    change: object  # of a row; None leaves the row out
    ids: tuple = ()  # by default every row


class Liar:
    """Stands between the manager and the simulator, which goes on holding the truth."""

    def __init__(self, trial):
        self.trial, self.sim, self.lies = trial, trial.sim, []
        world = World(trial.seed, self.sim.world.settings, self.sim.world.machines.values())
        settings = VastSettings(pacing=False)
        self.other = VastServer(Calls(Account(world, self.sim.start, settings.credit), settings, self.sim.api_key))

    def begin(self, kind, minutes, change=None, ids=()):
        self.trial.tell(f"for {minutes} min, of {list(ids) or 'all'}")
        self.trial.tally["lies"] += 1
        self.lies.append(Lie(kind, self.sim.clock.now() + timedelta(minutes=minutes), change, tuple(ids)))

    def end(self):
        for lie in self.lies:
            lie.until = min(lie.until, self.sim.clock.now())

    def told(self, kind, within=0):
        """Those of this kind that are being told, or were within so many minutes."""
        since = self.sim.clock.now() - timedelta(minutes=within)
        return [lie for lie in self.lies if lie.kind == kind and lie.until > since]

    def as_other_account(self, call, request):
        self.other.calls.world.now = self.sim.world.now
        reply = self.other.handle(request)
        return replace(reply, body=reply.body | {"id": OTHER_ACCOUNT}) if call == Call.ACCOUNT else reply

    def retell(self, call, reply):
        body = reply.body
        if not self.lies or reply.status != 200 or isinstance(body, str):
            return reply
        if call == Call.LIST and "instances" in body:
            rows = self._rows(body["instances"], "price", "figure", "absence")
            total = body["total_instances"] - len(body["instances"]) + len(rows)
            body = body | {"instances": rows, "instances_found": len(rows), "total_instances": total}
        elif call == Call.SHOW and body.get("instances"):
            body = {"instances": next(iter(self._rows([body["instances"]], "price", "figure", "absence")), None)}
        elif call == Call.CHARGES and "results" in body:
            body = body | {"results": self._rows(body["results"], "charges")}
        elif call == Call.ACCOUNT and "credit" in body:
            [body] = self._rows([body], "credit")
        return Reply(body)

    def _rows(self, rows, *kinds):
        for lie in (lie for kind in kinds for lie in self.told(kind)[-1:]):
            rows = [
                row if lie.ids and row["id"] not in lie.ids else lie.change and row | lie.change(row) for row in rows
            ]
            rows = [row for row in rows if row]
        return rows


def _some_rows(trial):
    rented = list(trial.sim.rented)
    return [trial.rng.choice(rented)] if rented and trial.rng.random() < 0.5 else []


def wrong_price(trial, name="", minutes=0):
    ids, name = [] if name else _some_rows(trial), name or trial.rng.choice(list(PRICES))
    trial.tell(name)
    trial.liar.begin("price", minutes or trial.rng.choice(MINUTES), PRICES[name], ids)


def wrong_figure(trial):
    trial.tell(name := trial.rng.choice(list(FIGURES)))
    trial.liar.begin("figure", trial.rng.choice(MINUTES), FIGURES[name], _some_rows(trial))


def wrong_money(trial):
    """The credit, and charges in cents."""
    trial.tell(f"a credit of {(credit := trial.rng.choice((0, 0, -5, 0.01, 1e9)))}")
    cents, minutes = times(100, "amount"), trial.rng.choice(MINUTES)
    trial.liar.begin("credit", minutes, lambda row: {"credit": max(0, credit), "balance": min(0, credit)})
    trial.liar.begin("charges", minutes, lambda row: cents(row) | {"items": [i | cents(i) for i in row["items"]]})


def false_absence(trial):
    if rented := list(trial.sim.rented):
        trial.liar.begin("absence", trial.rng.choice(MINUTES), None, _some_rows(trial) or rented)


def wrong_account(trial, minutes=0):
    trial.liar.begin("account", minutes or trial.rng.choice((1, 10)))


def misdate_curio(trial):
    rng, db = trial.rng, trial.sim.db
    table = rng.choice(list(CURIO_DATES))
    column, date = rng.choice(CURIO_DATES[table]), datetime(rng.choice((9999, 9999, 1970, 2025)), 12, 31, tzinfo=UTC)
    rows = db.rows(f"SELECT {column}, id FROM {table} ORDER BY {column} DESC, id LIMIT {rng.choice((1, 20))}")
    trial.tell(f"{table}.{column} is {date:%Y}, in {len(rows)} rows")
    trial.liar.begin(table, 6)
    db.executemany(f"UPDATE {table} SET {column} = %s WHERE id = %s", [(date, id) for _, id in rows])
    mend = f"UPDATE {table} SET {column} = %s WHERE id = %s AND {column} = %s"
    trial.until(1, partial(db.executemany, mend, [(*row, date) for row in rows]))


def operator_slips(trial, rounds=0, **changes):
    changes = changes or trial.rng.choice(SLIPS)
    if "max_latency_ms" in changes:  # No supervisor runs here to measure them.
        trial.stack.rows("""UPDATE fleet_instance SET report = '{"round_trips": [40, 40, 40]}' RETURNING 1""")
    trial.operator.slip(rounds or trial.rng.choice((1, 2)), **changes)


def block_by_mistake(trial):
    machines = [contract.rental.machine.id for contract in trial.sim.rented.values()]
    for machine in trial.rng.sample(machines, min(len(machines), trial.rng.choice((1, 3)))):
        trial.operator.block_by_mistake(trial.rng.choice((1, 2)), machine)


def halt(trial, rounds=0):
    trial.operator.halt(rounds or trial.rng.choice((1, 2, 3, 8)), now=trial.rng.random() < 0.3)


# Each as often as it is listed.
LIES = [
    *[operator_slips] * 5,
    *[wrong_price] * 3,
    *[wrong_figure, wrong_account, misdate_curio, halt] * 2,
    *(wrong_money, false_absence, block_by_mistake),
]
