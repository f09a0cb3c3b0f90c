"""What an import did, what it left, and which rentals wait for adoption."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence

import vast
from fleet.legacy import rows
from fleet.legacy.rows import BadHost, Benchmark, Remark, Rental
from fleet.legacy.source import Source
from fleet.legacy.store import Entry, Result
from fleet.operator.logs import clean
from fleet.rules.words import counted

EXCERPT = 60
CONSOLE = "http://127.0.0.1:8000"  # `serve`'s default. The public URL may have only the workers' routes.


def tables(source: Source, result: Result) -> Iterator[str]:
    yield (
        "Read with its WAL." if source.has_wal else "There is no -wal file beside it. If the original has one, copy it."
    )
    if source.wal_is_cut:
        yield "Its -wal file is cut short, so the newest rows may be missing. Copy both again, and repeat this."
    for table in rows.TABLES:
        entries = [entry for entry in result.entries if entry.table == table]
        known, left = sum(entry.known for entry in entries), sum(bool(entry.left) for entry in entries)
        counts = f"{len(entries) - known - left:,} new, {known:,} imported before, {left:,} left"
        yield f"{table}: {counts if table in source.tables else 'not in this file'}"
        for entry in entries:
            if entry.left:
                yield f"  Left {_name(entry)}: {entry.left}."
            elif entry.caveats and not entry.known:
                yield f"  Took {_name(entry)}, but {', and '.join(entry.caveats)}."
    for table, count in source.other_tables.items():
        size = "" if count is None else f" ({counted(count, 'row')})"
        yield f"Left the table {_quoted(table)}{size}: Proofherd does not know it."
    yield f"The next runner id is {result.last_runner_id + 1}."


def authors(result: Result, operators: Collection[str]) -> Iterator[str]:
    names = Counter(entry.typed.author for entry in result.entries if isinstance(entry.typed, Remark))
    if unvouched := [f"{_quoted(name)} ({n:,})" for name, n in names.items() if name.casefold() not in operators]:
        yield f"Not taken for the operator's word: notes signed {', '.join(unvouched)}."
        yield "  If one of these is a person, run this again with --operator NAME."
    if result.vouched:
        yield f"Now the operator's: {counted(result.vouched, 'note')} imported before."


def host_ids(result: Result, listing: Sequence[vast.Instance]) -> Iterator[str]:
    """Warns of machine ids that may be host ids. The Go manager renamed that column but kept its values, as we do."""
    machines_of = defaultdict(set)
    rentals: list[Rental | vast.Instance] = [*_rentals(result), *listing]
    for rental in rentals:
        if rental.machine_id:
            machines_of[rental.host_id].add(rental.machine_id)
    keys, old_layout = set(), False
    for entry in result.entries:
        if isinstance(typed := entry.typed, BadHost | Benchmark):
            keys.add(typed.machine_id if isinstance(typed, BadHost) else typed.config.machine_id)
            old_layout |= rows.keyed_by_host(entry.row)
    if old_layout:
        yield "This old layout keys bad hosts and benchmarks by host_id. Each is taken for a machine id, but may be a"
        yield "  host id, and would then name the wrong machine. Check the blocked machines."
    for key in sorted(keys - set().union(*machines_of.values())):
        if machines := ", ".join(map(str, sorted(machines_of[key]))):
            yield f"{key} is taken for a machine id, but is also the host id of these machines: {machines}."


def adoptions(result: Result, listing: Sequence[vast.Instance]) -> Iterator[str]:
    in_file = {rental.vast_id for rental in _rentals(result)}
    alive = {rental.vast_id for rental in _rentals(result) if not rental.killed}
    others = [row for row in listing if row.id not in result.ours]
    waiting = [row for row in others if row.id in in_file]
    yield f"Still on the Vast.ai account, billing, and not adopted: {counted(len(waiting), 'rental')}."
    for row in waiting:
        price = "" if row.dph is None else f", ${row.dph:.3f}/h"
        yield f"  {row.id} (machine {row.machine_id or 'unknown'}{price}): {CONSOLE}/instances/{row.id}"
        if row.id not in alive:
            yield "    The Go manager marked it killed, but it has not ended."
        if row.status != "running":
            yield "    It is not running, so it cannot be adopted now. Start or destroy it at Vast.ai."
        if row.machine_id in result.blocked:
            yield "    Its machine is blocked, so the plan will destroy it once it is adopted and mapped."
    if waiting:
        yield from _how_to_adopt(waiting[0].id)
    if unknown := ", ".join(str(row.id) for row in others if row.id not in in_file):
        yield f"Also on the account, but not in this file: {unknown}. One that never registered has no row."


def unchecked(result: Result, why: str) -> Iterator[str]:
    """Stands in for `adoptions` when Vast.ai's list cannot be read."""
    alive = sorted({rental.vast_id for rental in _rentals(result) if not rental.killed} - result.ours)
    yield f"Vast.ai's list of instances was not read. {why}"
    yield "Live rentals will show on the dashboard for adoption after the first monitor pass, even those marked killed."
    if alive:
        yield f"The file calls these live: {', '.join(map(str, alive))}."
        yield from _how_to_adopt(alive[0])


def _how_to_adopt(example: int) -> Iterator[str]:
    yield f"To adopt one, open its page, like {CONSOLE}/instances/{example}, give its Curio address, and press Adopt."
    yield "Or, with TOKEN from `proofherd token NAME --role operator`, and its host_and_port in Curio for IP:PORT:"
    yield (
        f'  curl {CONSOLE}/api/instances/{example}/adopt -H "Authorization: Bearer $TOKEN"'
        """ -H 'Content-Type: application/json' -d '{"curio_address": "IP:PORT"}'"""
    )


def _rentals(result: Result) -> list[Rental]:
    return [entry.typed for entry in result.entries if isinstance(entry.typed, Rental)]


def _name(entry: Entry) -> str:
    columns = [column for column in rows.TABLES[entry.table].named_by if column in entry.row]
    return " ".join(f"{column}={_quoted(entry.row[column])}" for column in columns) or "a row"


def _quoted(value: object) -> str:
    """Quotes a value from the file, so that its text cannot start a line or move the cursor."""
    return repr(clean(value, EXCERPT) if isinstance(value, str) else value)
