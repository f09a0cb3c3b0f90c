"""CSV files that are safe to open in a spreadsheet."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from io import StringIO
from itertools import chain, islice
from typing import Any

from django.http import HttpResponse, StreamingHttpResponse

FORMULA_MARKS = tuple("=+-@＝＋－＠")
ROWS_IN_A_CHUNK = 1000


def download(name: str, columns: Sequence[str], table: Iterable[Sequence[Any]], decimals: int = 6) -> HttpResponse:
    return HttpResponse(_chunks(columns, table, decimals), headers=_headers(name))


def stream(name: str, columns: Sequence[str], table: Iterable[Sequence[Any]]) -> StreamingHttpResponse:
    """For a table that may be too long to hold in memory."""
    return StreamingHttpResponse(_chunks(columns, table, 6), headers=_headers(name))


def _headers(name: str) -> dict[str, str]:
    return {"Content-Type": "text/csv; charset=utf-8", "Content-Disposition": f'attachment; filename="{name}.csv"'}


def _chunks(columns: Sequence[str], table: Iterable[Sequence[Any]], decimals: int) -> Iterator[str]:
    rows = ([_cell(value, decimals) for value in row] for row in chain([columns], table))
    while some := list(islice(rows, ROWS_IN_A_CHUNK)):
        csv.writer(text := StringIO(), quoting=csv.QUOTE_NONNUMERIC).writerows(some)
        yield text.getvalue()


def _cell(value: Any, decimals: int) -> Any:
    """A spreadsheet runs a cell that starts like a formula, quoted or not, unless an apostrophe comes first."""
    if isinstance(value, float):
        return round(value, decimals)
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(FORMULA_MARKS) else value
