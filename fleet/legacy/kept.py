"""Reads back the imported rows, for the Go manager's routes."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from django.db.models import QuerySet

from fleet.legacy import rows
from fleet.models import ImportedRow, Instance
from fleet.rules.record import Config


def rentals(instances: Iterable[Instance]) -> dict[int | None, rows.Rental]:
    """The Go manager's rows for those of the instances that are not adopted, by instance id."""
    keys = [rows.rental_key(each.vast_id, each.uuid) for each in instances if each.vast_id and not each.ours]
    found = _typed(ImportedRow.objects.filter(table="instances", key__in=keys))
    return {row.vast_id: row for row in found if isinstance(row, rows.Rental)}


def ram_mb() -> dict[Config, int]:
    found = _typed(ImportedRow.objects.filter(table="host_perf"))
    return {row.config: row.cpu_ram_mb for row in found if isinstance(row, rows.Benchmark) and row.cpu_ram_mb}


def _typed(imported: QuerySet[ImportedRow]) -> Iterator[rows.Typed]:
    for table, values in imported.order_by("id").values_list("table", "values"):
        with suppress(rows.Left):  # Scrubbing may have changed a value.
            yield rows.TABLES[table].parse(rows.Cells(values))
