"""Stores the Go manager's rows: all or none, each only once, and never over what Proofherd has learnt or been told."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from django.db import transaction

import vast
from fleet.legacy import rows
from fleet.legacy.rows import BadHost, Benchmark, Counter, Left, Remark, Rental
from fleet.legacy.source import Row, Source
from fleet.machines import stances
from fleet.models import ImportedRow, Instance, Machine, Note, Record, Sample, Status, locked
from fleet.operator import notes
from fleet.operator.input_checks import NAME_LIMIT, Invalid, checked
from fleet.operator.logs import clean
from fleet.rules.lifecycle import ENDED, Phase, Stage
from fleet.rules.state import Stance
from fleet.sync import vast_listing, worker_reports

AUTHOR = "Go manager"
# The Go manager believed any `author`, and its agent may have signed with any name. Only these are plainly a person.
OPERATORS = frozenset({"operator", "human", "user", "admin"})
REASON_LIMIT, ROW_TEXT_LIMIT = 1000, 100_000


@dataclass(slots=True)
class Entry:
    """One row, and what came of it."""

    table: str
    row: Row
    typed: rows.Typed | None = None
    known: bool = False  # an earlier import took this row
    left: str = ""
    caveats: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Result:
    entries: list[Entry]
    last_runner_id: int
    vouched: int  # notes from an earlier import that are now the operator's
    ours: set[int]
    blocked: set[int]


def store(
    source: Source, listing: Sequence[vast.Instance], now: datetime, *, operators: Collection[str], dry_run: bool
) -> Result:
    """`operators` are the casefolded authors whose notes are the operator's."""
    entries = [_parsed(table, row) for table, found in source.tables.items() for row in found]
    known_rentals = [entry.typed for entry in entries if isinstance(entry.typed, Rental)]
    with locked() as status:
        keeper = _Keeper(known_rentals, {row.id: row for row in listing}, operators, status, now)
        before = set(ImportedRow.objects.values_list("table", "key"))
        taken = set()
        for entry in entries:
            if not entry.typed:
                continue
            key = entry.table, entry.typed.key
            entry.known = key in before
            if key in taken:
                entry.left = "it repeats another row"
            elif not entry.known:
                keeper.keep(entry, entry.typed)
                taken |= set() if entry.left else {key}
        # A row that is not imported may still have used up its runner id.
        used = (rows.Cells(row).whole("runner_id", rows.LARGEST_RUNNER_ID) for row in source.tables["instances"])
        status.last_runner_id = max([status.last_runner_id, *filter(None, used)])
        status.save(update_fields=["last_runner_id"])
        result = Result(
            entries,
            status.last_runner_id,
            vouched=_vouch(operators),
            ours=set(filter(None, Instance.objects.ours().values_list("vast_id", flat=True))),
            blocked=set(stances.blocked(now).values_list("id", flat=True)),
        )
        transaction.set_rollback(dry_run)
    return result


def _parsed(table: str, row: Row) -> Entry:
    cells = rows.Cells(row)
    try:
        typed = rows.TABLES[table].parse(cells)
    except Left as why:
        return Entry(table, row, left=str(why))
    return Entry(table, row, typed, caveats=[f"its {column} cannot be read" for column in cells.unread])


def _vouch(operators: Collection[str]) -> int:
    unvouched = Note.objects.filter(imported=True, by_operator=False)
    names = {name for name in unvouched.values_list("display_name", flat=True) if name.casefold() in operators}
    return unvouched.filter(display_name__in=names).update(by_operator=True)


class _Keeper:
    def __init__(
        self,
        known_rentals: Sequence[Rental],
        listed: dict[int, vast.Instance],
        operators: Collection[str],
        status: Status,
        now: datetime,
    ) -> None:
        self.listed, self.operators, self.status, self.now = listed, operators, status, now
        # A rental that registered again after it was killed has a row for each time.
        self.lives: dict[int, list[Rental]] = defaultdict(list)
        for rental in sorted(known_rentals, key=lambda rental: (not rental.killed, rental.runner_id or 0)):
            self.lives[rental.vast_id].append(rental)
        runs = sorted(known_rentals, key=lambda rental: rental.bench_done_at or rows.EARLIEST)
        self.latest_rates = {rental.config: rental.bench_rate for rental in runs if rental.bench_rate}

    def keep(self, entry: Entry, typed: rows.Typed) -> None:
        try:
            match typed:
                case Rental():
                    self._rental(typed, entry.caveats)
                case Benchmark():
                    self._benchmark(typed)
                case BadHost():
                    self._bad_host(typed)
                case Remark():
                    self._remark(typed, entry.caveats)
                case Counter():
                    self.status.last_runner_id = max(self.status.last_runner_id, typed.last_runner_id)
        except (Left, Invalid) as why:  # Both are raised before anything is written.
            entry.left = str(why).rstrip(".")
        else:
            values = {name: clean(str(cell), ROW_TEXT_LIMIT) for name, cell in entry.row.items() if cell is not None}
            ImportedRow.objects.create(table=entry.table, key=typed.key, values=values, imported_at=self.now)

    def _rental(self, rental: Rental, caveats: list[str]) -> None:
        if rental is not self.lives[rental.vast_id][-1]:
            raise Left(f"instance {rental.vast_id} registered more than once, and its latest row is the one taken")
        instance = Instance.objects.filter(vast_id=rental.vast_id).first() or self._ended(rental)
        if instance.offer_id:
            raise Left("Proofherd rented it, and has its own record of it")
        others = Instance.objects.exclude(vast_id=rental.vast_id)
        # Keeping the uuid and the runner id lets the worker go on reporting once it is adopted.
        if 0 < len(rental.uuid) <= 64 and not others.filter(uuid=rental.uuid).exists():
            instance.uuid = rental.uuid
        else:
            caveats.append("its uuid cannot be used")
        if rental.runner_id and others.filter(runner_id=rental.runner_id).exists():
            caveats.append(f"another instance has its runner id, {rental.runner_id}")
        else:
            instance.runner_id = rental.runner_id
        instance.stage = rental.state if rental.state in list(Stage) else Stage.REGISTERED
        for name in ("registered_at", "param_done_at", "bench_done_at"):
            setattr(instance, name, (moment := getattr(rental, name)) and self._past(moment))
        instance.bench_rate, instance.min_rate = rental.bench_rate, rental.min_rate
        instance.asked_rate = rental.min_rate  # for a benchmark that is still to come
        # This is never False, or the monitor would destroy the rental as soon as it was adopted.
        instance.bench_passed = True if rental.bench_rate and rental.bench_rate >= rental.min_rate else None
        instance.save()
        if instance.phase in ENDED and not instance.ours and rental.vast_id in self.listed:
            vast_listing.shown(instance, self.listed[rental.vast_id], self.now)

    def _ended(self, rental: Rental) -> Instance:
        """An instance for an imported rental.

        It is not ours, so no budget or record counts it. It is ended until Vast.ai's list shows otherwise.
        """
        began = self._past(min(life.registered_at or self.now for life in self.lives[rental.vast_id]))
        ended = max(began, self._past(rental.killed_at or rental.bench_done_at or rental.param_done_at or began))
        if rental.machine_id:
            Machine.objects.get_or_create(id=rental.machine_id)
            Machine.objects.filter(id=rental.machine_id, location="").update(location=rental.location)
        return Instance(
            vast_id=rental.vast_id,
            label=f"C.{rental.vast_id}",
            ours=False,
            phase=Phase.GONE,
            phase_since=ended,
            created_at=began,
            ended_at=ended,
            end_reason=clean(f"The Go manager killed it: {rental.kill_reason}", REASON_LIMIT) if rental.killed else "",
            machine_id=rental.machine_id,
            gpu_name=rental.gpu_name,
            num_gpus=rental.num_gpus,
            dph=rental.dph,
        )

    def _benchmark(self, benchmark: Benchmark) -> None:
        record = Record.of(benchmark.config)
        own = record.samples.filter(kind=Sample.Kind.BENCHMARK).exclude(instance=None).exists()
        # The best run ever flatters a machine, so believe the latest, where the file still has it.
        believed = record.belief.bench_rate if own else self.latest_rates.get(benchmark.config, benchmark.best_rate)
        worker_reports.note_benchmark(record, benchmark.best_rate, self._past(benchmark.measured_at))
        record.belief = replace(record.belief, bench_rate=believed)
        record.save(update_fields=["evidence"])

    def _bad_host(self, host: BadHost) -> None:
        machine = Machine.objects.filter(id=host.machine_id, stance_by_operator=True).first()
        if machine and not (machine.stance_expires_at and machine.stance_expires_at <= self.now):
            raise Left(f"an operator has set it to {machine.stance} here")
        if rented := Instance.objects.ours().present().filter(machine=host.machine_id).first():
            raise Left(f"our {rented} is on it, which a block would destroy. Block it yourself if you want that")
        added = self._past(host.added_at)
        stances.set_stance(host.machine_id, Stance.BLOCKED, host.reason, added, author=AUTHOR, by_operator=True)

    def _remark(self, remark: Remark, caveats: list[str]) -> None:
        """Store the note directly, because `notes.add` would ration and merge an agent's notes."""
        text = checked(remark.text, len(remark.text), "note")
        if len(text) > notes.TEXT_LIMIT:
            caveats.append(f"it is cut to {notes.TEXT_LIMIT:,} characters")
        written = self._past(remark.created_at)
        Note.objects.create(
            machine=Machine.objects.get_or_create(id=remark.machine_id)[0],
            text=text[: notes.TEXT_LIMIT],
            author=AUTHOR,
            display_name=clean(remark.author, NAME_LIMIT),
            by_operator=remark.author.casefold() in self.operators,
            imported=True,
            created_at=written,
            updated_at=written,
        )

    def _past(self, moment: datetime | None) -> datetime:
        return min(moment or self.now, self.now)
