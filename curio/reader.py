"""Reads Curio's tables into typed objects, in SQL that PostgreSQL, YugabyteDB and SQLite all run."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from curio.database import CurioError, Database, Row
from curio.faults import blame
from curio.types import (
    BUCKET,
    HEARTBEAT_FRESH,
    MARKET_TASK,
    NEVER,
    PROOF_TASKS,
    Attempt,
    Flow,
    Market,
    Queued,
    Reading,
    Worker,
)

CORE_TABLES = ("harmony_machines", "harmony_task", "harmony_task_history")
FUTURE_SLACK = timedelta(minutes=2)  # Rows dated further ahead than this count only when their time comes.
SLOW_CLOCK_SLACK = timedelta(minutes=15)  # a worker's slow clock can end a task before it was posted
MOST_SKEW = timedelta(minutes=90)  # With clocks further apart, busy workers and steady demand could look idle.
# Dates are clamped to this range, so that no sum overflows. A worker's clock may well say 1970.
EARLIEST, LATEST = datetime(1900, 1, 1, tzinfo=UTC), datetime(3000, 1, 1, tzinfo=UTC)
MOST_AHEAD = timedelta(minutes=10)  # how far ahead a date that the database itself wrote may lie
DAY = timedelta(days=1)
MAX_ERROR_LENGTH = 500
IDS_PER_QUERY = 500
# The start of Filecoin's mainnet. Test networks began later, so on them every sector counts as due.
GENESIS = datetime(2020, 8, 24, 22, tzinfo=UTC)
EPOCH = timedelta(seconds=30)
SEED_CONFIDENCE_EPOCHS = 3


class ClocksDisagree(CurioError):
    pass


class Task(NamedTuple):
    id: int
    name: str
    owner: int | None
    posted: datetime
    mark: str


class Reader:
    """Every method raises CurioError when Curio cannot be read. Nothing is cached, so migrations are seen at once."""

    def __init__(self, database: Database) -> None:
        self.database = database

    def read(
        self, now: datetime, *, tasks: Sequence[str], lookback: timedelta, market: Market | None = None
    ) -> Reading:
        """Demand for the named kinds of task, and every node. Give `market` if it has just been read."""
        for table in CORE_TABLES:
            if not self.database.columns(table):
                raise CurioError(
                    f"Curio's table {table} is not there: check that CURIO_DB_URL names Curio's database, "
                    "and that its user has USAGE on the schema (curio, unless search_path is given)"
                )
        skew = self.database.skew()
        if abs(skew) > MOST_SKEW:
            raise ClocksDisagree(
                f"This machine's clock is {abs(skew) / timedelta(hours=1):.1f} hours off that of Curio's database, "
                "so demand cannot be judged: run NTP on both"
            )
        current, nodes = self._tasks(tasks, now, skew), self._nodes(now, skew)
        live = {node.id for node in nodes if now - node.last_contact <= HEARTBEAT_FRESH}
        proofs = [task for task in current if task.name in tasks]
        running = [task for task in proofs if task.owner in live]
        waiting = [task for task in proofs if task.owner not in live]
        ready, stuck, taskless = self._sectors(now, tasks)
        done_15m, done_1h, own_done = self._completions(now, tasks)
        flow = Flow(
            arrivals=self._arrivals(now, tasks, lookback, skew),
            done_15m=done_15m,
            done_1h=done_1h,
            running=len(running),
            waiting=dict(Counter(task.name for task in waiting)),
            oldest_waiting=min((task.posted for task in waiting), default=None),
            hidden=dict(ready - Counter(task.name for task in proofs)),
            stuck=dict(stuck),
            own_1h=own_done,
        )
        queue = [Queued(f"{task.name} task {task.id}", task.name, task.posted, task.mark) for task in waiting]
        return Reading(now, flow, _workers(nodes, current), market or self.market(now), (*queue, *taskless))

    def market(self, now: datetime) -> Market:
        if not (self.database.columns("proofshare_meta") and self.database.columns("proofshare_queue")):
            return Market()
        meta = self.database.query("SELECT enabled, wallet, pprice FROM proofshare_meta")
        enabled, wallet, ask = meta[0] if meta else (False, "", "")
        [counts] = self.database.query(
            "SELECT COUNT(CASE WHEN NOT q.submit_done AND NOT q.compute_done AND t.owner_id IS NULL THEN 1 END), "
            "COUNT(CASE WHEN NOT q.submit_done THEN 1 END), COUNT(CASE WHEN q.submit_done THEN 1 END), "
            "COUNT(CASE WHEN q.submit_done AND q.was_pow THEN 1 END) "
            "FROM proofshare_queue q LEFT JOIN harmony_task t ON t.id = q.compute_task_id "
            "WHERE NOT q.submit_done OR q.obtained_at >= %s",
            [now - timedelta(hours=1)],
        )
        waiting, unsubmitted, submitted, challenges = counts
        return Market(bool(enabled), waiting, unsubmitted, wallet or "", atto(ask), submitted, challenges)

    def backlog(self, now: datetime, tasks: Sequence[str]) -> Counter[str]:
        """How much work of each kind no node has taken, own sectors with no task included."""
        sql = f"SELECT name, COUNT(*) FROM harmony_task WHERE owner_id IS NULL AND name IN {_list(tasks)} GROUP BY name"
        taskless = self._sectors(now, tasks)[2]
        return Counter(dict(self.database.query(sql, tasks))) + Counter(work.task for work in taskless)

    def stuck(self, now: datetime, tasks: Sequence[str]) -> Counter[str]:
        """How many own sectors have used up their attempts at each of these tasks."""
        return self._sectors(now, tasks)[1]

    def attempts(self, since: datetime, until: datetime | None = None, *, address: str | None = None) -> list[Attempt]:
        """Proof attempts with `since <= work_end < until`, oldest first."""
        where, params = _window(since, until)
        if address is not None:
            where, params = f"{where} AND completed_by_host_and_port = %s", [*params, address]
        return _in_order(self._history(where, params))

    def count_attempts(self, since: datetime, until: datetime | None = None) -> int:
        """How many rows `attempts` would give, from the index alone."""
        where, params = _window(since, until)
        sql = f"SELECT COUNT(*) FROM harmony_task_history WHERE {where} AND name IN {_list(PROOF_TASKS)}"
        return int(self.database.query(sql, [*params, *PROOF_TASKS])[0][0])

    def attempts_of(self, task_ids: Iterable[int]) -> list[Attempt]:
        """Every attempt at these proof tasks, oldest first."""
        ids = sorted(set(task_ids))
        chunks = (ids[start : start + IDS_PER_QUERY] for start in range(0, len(ids), IDS_PER_QUERY))
        return _in_order(attempt for chunk in chunks for attempt in self._history(f"task_id IN {_list(chunk)}", chunk))

    def _history(self, where: str, params: Sequence[object]) -> list[Attempt]:
        rows = self.database.query(
            "SELECT id, task_id, name, completed_by_host_and_port, work_start, work_end, result, err "
            f"FROM harmony_task_history WHERE {where} AND name IN {_list(PROOF_TASKS)}",
            [*params, *PROOF_TASKS],
        )
        return [_attempt(row) for row in rows]

    def _tasks(self, names: Sequence[str], now: datetime, skew: timedelta) -> list[Task]:
        """Owned tasks of any kind, and pending ones of the named kinds, in one query since tasks change state."""
        retries = "retries" if "retries" in self.database.columns("harmony_task") else "0"
        rows = self.database.query(
            f"SELECT id, name, owner_id, posted_time, update_time, {retries} FROM harmony_task "
            f"WHERE owner_id IS NOT NULL OR name IN {_list(names)}",
            names,
        )
        tasks = []
        for id_, name, owner, posted, updated, tries in rows:
            since = _sensible(posted, now + MOST_AHEAD, skew) or _sensible(updated, now + MOST_AHEAD, skew) or NEVER
            tasks.append(Task(id_, name, owner, since, f"{owner} {tries} {updated}"))
        return tasks

    def _nodes(self, now: datetime, skew: timedelta) -> list[Worker]:
        cordoned = "m.unschedulable" if "unschedulable" in self.database.columns("harmony_machines") else "NULL"
        present = self.database.columns("harmony_machine_details")
        wanted = ("machine_name", "version", "tasks", "startup_time")
        details = ", ".join(f"d.{column}" if column in present else "NULL" for column in wanted)
        join = "LEFT JOIN harmony_machine_details d ON d.machine_id = m.id" if present else ""
        rows = self.database.query(
            f"SELECT m.id, m.host_and_port, m.last_contact, {cordoned}, {details} FROM harmony_machines m {join}"
        )
        return [_node(row, now, skew) for row in rows]

    def _arrivals(self, now: datetime, names: Sequence[str], lookback: timedelta, skew: timedelta) -> tuple[int, ...]:
        """How many distinct tasks arrived in each bucket. The database counts them, as there may be thousands."""
        since, buckets = now - lookback, range(lookback // BUCKET)
        if not buckets:
            return ()
        bucket = " ".join(f"WHEN posted > %s THEN {index}" for index in buckets)
        rows = self.database.query(
            f"SELECT CASE {bucket} END, COUNT(*) FROM (SELECT COALESCE(MIN(tried), MIN(queued)) AS posted FROM ("
            "SELECT task_id, posted AS tried, NULL AS queued FROM harmony_task_history "
            f"WHERE work_end >= %s AND posted >= %s AND name IN {_list(names)} "
            f"UNION ALL SELECT id, NULL, posted_time FROM harmony_task WHERE name IN {_list(names)}"
            ") seen GROUP BY task_id) tasks WHERE posted <= %s GROUP BY 1",
            [
                *(now + skew - (index + 1) * BUCKET for index in buckets),
                *(since - SLOW_CLOCK_SLACK, since + skew, *names, *names, now + skew + FUTURE_SLACK),
            ],
        )
        counts: dict[int | None, int] = dict(rows)
        return tuple(counts.get(index, 0) for index in buckets)

    def _completions(self, now: datetime, names: Sequence[str]) -> tuple[int, int, int]:
        [(quarter, hour, own)] = self.database.query(
            "SELECT COUNT(CASE WHEN work_end >= %s THEN 1 END), COUNT(*), COUNT(CASE WHEN name <> %s THEN 1 END) "
            f"FROM harmony_task_history WHERE work_end >= %s AND work_end <= %s AND result AND name IN {_list(names)}",
            [now - timedelta(minutes=15), MARKET_TASK, now - timedelta(hours=1), now + FUTURE_SLACK, *names],
        )
        return quarter, hour, own

    def _sectors(self, now: datetime, names: Sequence[str]) -> tuple[Counter[str], Counter[str], list[Queued]]:
        """How many own sectors are ready for each kind of proof, how many are stuck, and which have no task yet."""
        epoch = (now - GENESIS) // EPOCH - SEED_CONFIDENCE_EPOCHS
        sealing = f"after_precommit_msg_success AND NOT after_porep AND COALESCE(seed_epoch, 0) <= {epoch}"
        ready, stuck, taskless = Counter[str](), Counter[str](), []
        for task, table, link, due in (
            ("PoRep", "sectors_sdr_pipeline", "task_id_porep", sealing),
            ("UpdateProve", "sectors_snap_pipeline", "task_id_prove", "after_encode AND NOT after_prove"),
        ):
            if task in names and (present := self.database.columns(table)):
                due += " AND NOT failed" * ("failed" in present)
                link = link if link in present else "CAST(NULL AS bigint)"
                # A sector whose task has used up its attempts still names that deleted task, and never gets another.
                rows = self.database.query(
                    f"SELECT sp_id, sector_number, {link}, {link} NOT IN (SELECT id FROM harmony_task) "
                    f"FROM {table} WHERE {due}"
                )
                for sp, number, task_id, deleted in rows:
                    (stuck if task_id is not None and deleted else ready)[task] += 1
                    if task_id is None:
                        taskless.append(Queued(f"{task} of sector {number} of f0{sp}", task))
        return ready, stuck, taskless


def _node(row: Row, now: datetime, skew: timedelta) -> Worker:
    id_, address, contact, cordoned, name, version, kinds, started = row
    heard = _sensible(contact, now + MOST_AHEAD, skew)
    return Worker(
        id=id_,
        address=address,
        last_contact=heard or NEVER,
        false_contact=None if heard else utc(contact) - skew,
        name=name or "",
        version=version or "",
        tasks=None if kinds is None else tuple(kind.strip() for kind in kinds.split(",") if kind.strip()),
        started_at=started and _sensible(started, now + DAY),
        cordoned=bool(cordoned),
    )


def _workers(nodes: list[Worker], tasks: list[Task]) -> tuple[Worker, ...]:
    address_of = {node.id: node.address for node in nodes}
    owned: defaultdict[str, list[Task]] = defaultdict(list)
    for task in tasks:
        if task.owner in address_of:
            owned[address_of[task.owner]].append(task)
    # Of the nodes that share an address, keep the one that was heard from last.
    latest = {node.address: node for node in sorted(nodes, key=lambda node: (node.last_contact, node.id))}
    return tuple(
        replace(
            node,
            owned=dict(Counter(task.name for task in owned[node.address])),
            proof_ids=tuple(sorted(task.id for task in owned[node.address] if task.name in PROOF_TASKS)),
        )
        for node in sorted(latest.values(), key=lambda node: node.id)
    )


def _attempt(row: Row) -> Attempt:
    id_, task_id, task, address, start, end, ok, error = row
    party, cause = (None, "") if ok else blame(error or "unspecified error")
    text = (error or "")[:MAX_ERROR_LENGTH]
    start, end = utc(start), utc(end)
    # If either date is nonsense, the attempt gets no length. The end is kept, since rows are found and forgotten by it.
    start = start if abs(end - start) <= DAY else end
    return Attempt(id_, task_id, task, address, start, end, bool(ok), text, party, cause)


def _in_order(attempts: Iterable[Attempt]) -> list[Attempt]:
    return sorted(attempts, key=lambda attempt: (attempt.end, attempt.id))


def _window(since: datetime, until: datetime | None) -> tuple[str, list[object]]:
    return ("work_end >= %s", [since]) if until is None else ("work_end >= %s AND work_end < %s", [since, until])


def _list(values: Sequence[object]) -> str:
    return f"({', '.join(['%s'] * len(values)) or 'NULL'})"


def _sensible(moment: datetime, latest: datetime, skew: timedelta = timedelta()) -> datetime | None:
    ours = utc(moment) - skew
    return ours if NEVER < ours <= latest else None


def atto(text: object) -> int | None:
    """Parses an amount of attoFIL. Curio writes it as decimal text, since it can exceed 64 bits."""
    return int(text) if isinstance(text, str) and re.fullmatch(r"\s*[0-9]{1,40}\s*", text) else None


def utc(moment: datetime) -> datetime:
    return min(max(moment.replace(tzinfo=moment.tzinfo or UTC), EARLIEST), LATEST).astimezone(UTC)
