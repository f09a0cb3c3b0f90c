"""How Vast.ai filters, orders and pages rows."""

import json
import operator
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Iterable
from typing import Any

from sim.failures import Rejected
from sim.wire import Json

COMPARISONS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}
OPERATORS = {"eq", "neq", "in", "notin", *COMPARISONS}


def offer_as_filtered(row: Json) -> Json:
    """An offer under the names and values that a search compares."""
    return row | {
        "verified": row["verification"] == "verified",
        "datacenter": row["hosting_type"] == 1,
        "ubuntu_version": row["os_version"],
        "geolocation": row["geolocation"] and row["geolocation"][-2:],
        "driver_version": row["driver_vers"],
        "external": bool(row["external"]),
        # Reports differ on whether the filter includes the disk. We assume the harsher case, that it does not.
        "dph_total": row["dph_base"],
    }


def check(filters: Json) -> None:
    for name, tests in filters.items():
        if not isinstance(tests, dict):
            raise Rejected(400, "bad_request", f"q.{name}: Input should be a valid dictionary")
        for op, wanted in tests.items():
            if op not in OPERATORS or isinstance(wanted, list) != (op in ("in", "notin")):
                raise Rejected(400, "bad_request", f"q.{name}.{op}: Input is not valid")


def matches(row: Json, filters: Json) -> bool:
    return all(_holds(row.get(name), op, wanted) for name, tests in filters.items() for op, wanted in tests.items())


def _holds(value: Any, op: str, wanted: Any) -> bool:
    if op in ("in", "notin"):
        return any(_holds(value, "eq", one) for one in wanted) == (op == "in")
    if isinstance(value, int | float) and isinstance(wanted, str):
        wanted = float(wanted)
    if op in COMPARISONS:
        return value is not None and bool(COMPARISONS[op](value, wanted))
    return bool(value == wanted) == (op == "eq")


def ordered(rows: Iterable[Json], order: list[tuple[str, str]]) -> list[Json]:
    result = sorted(rows, key=lambda row: row["id"])
    for name, direction in reversed(order):
        result.sort(key=lambda row: (row.get(name) is None, row.get(name)), reverse=direction == "desc")
    return result


def page(rows: list[Json], keys: tuple[str, ...], limit: int, token: str | None) -> tuple[list[Json], str | None]:
    """One page, and the token for the next. A token names the rows already sent, so no row is skipped if one goes."""
    try:
        sent = set(json.loads(urlsafe_b64decode(token))) if token else set()
    except (ValueError, TypeError):
        raise Rejected(400, "invalid_token", "Invalid pagination token") from None
    rest = {name: row for row in rows if (name := " ".join(str(row[key]) for key in keys)) not in sent}
    sent.update(list(rest)[:limit])
    token = urlsafe_b64encode(json.dumps(sorted(sent)).encode()).decode() if len(rest) > limit else None
    return list(rest.values())[:limit], token
