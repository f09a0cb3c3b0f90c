"""Vast.ai's query language, such as `gpu_name in [RTX_4090,RTX_3090] cpu_ram>=200 dph<0.6`.

The server never sees this text. It gets `Query.filters`, and as it applies them loosely, `Query.matches` checks again.
"""

import math
import operator
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Self

from vast import fields
from vast.fields import Value
from vast.redact import one_line
from vast.rows import number
from vast.types import Offer

MAX_LENGTH = 4000  # characters

OPERATORS = {
    **dict.fromkeys(("=", "==", "eq"), "eq"),
    **dict.fromkeys(("!=", "neq", "noteq", "not eq"), "neq"),
    **dict.fromkeys(("notin", "not in", "nin"), "notin"),
    **{">": "gt", ">=": "gte", "<": "lt", "<=": "lte"},
    **{name: name for name in ("gt", "gte", "lt", "lte", "in")},
}
LIST_OPERATORS = ("in", "notin")
ORDERINGS: dict[str, Callable[[Any, Any], bool]] = {
    "gt": operator.gt,
    "gte": operator.ge,
    "lt": operator.lt,
    "lte": operator.le,
}
WILDCARDS = ("any", "*", "?")
LITERALS = {"true": True, "false": False, "none": None, "null": None}
REGIONS = ("EU", "OC")  # the other region codes are also countries
PLAIN_QUOTES = str.maketrans("“”‘’", "\"\"''")

# Each pattern is tried once at one position and never backtracks, so parsing takes linear time.
GAP = re.compile(r"[\s,]*+")
FIELD = re.compile(r"[A-Za-z0-9_]++")
OPERATOR = re.compile(r"\s*+([=!<>]++)|\s++((?:not\s++)?[a-z]++)(?=[\s\[]|$)", re.IGNORECASE)
WORD = r""""[^"]*+"|'[^']*+'|[^\s,\[\]()"'=<>!|&]++"""
VALUE = re.compile(rf"\s*+(\[[^\[\]]*+\]|{WORD})(?=[\s,]|$)")


class QueryError(ValueError):
    """The text is not a query. The message says where and why."""


@dataclass(frozen=True, slots=True)
class Condition:
    name: str
    op: str
    values: tuple[Value, ...]  # in wire units; just one unless the operator takes a list
    text: str = field(default="", compare=False)  # as typed

    def holds(self, actual: Value) -> bool:
        if self.op in ORDERINGS:
            pair = number(actual), number(self.values[0])
            return ORDERINGS[self.op](*((str(actual), str(self.values[0])) if None in pair else pair))
        found = any(actual == v or (number(v) is not None and number(v) == number(actual)) for v in self.values)
        return found == (self.op in ("eq", "in"))


@dataclass(frozen=True, slots=True)
class Query:
    """Conditions that must all hold. `Query()` matches every offer."""

    conditions: tuple[Condition, ...] = ()
    wildcards: frozenset[str] = frozenset()  # fields set to `any`, which turns off a search's default filter on them
    conflict: str = ""  # why the typed conditions cannot all hold

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse a query. Raises QueryError, also for text longer than MAX_LENGTH.

        Text with a `conflict` is read as Vast.ai's CLI reads it: the last of each field and operator counts.
        """
        if len(text) > MAX_LENGTH:
            raise QueryError(f"The query has {len(text):,} characters; the limit is {MAX_LENGTH:,}.")
        by_field: dict[str, list[Condition]] = {}
        wildcards = set()
        for name, op, value, typed in _clauses(text.translate(PLAIN_QUOTES)):
            if value.lower() not in WILDCARDS:
                by_field.setdefault(name, []).append(Condition(name, op, _values(name, op, value), typed))
            elif op == "eq":
                by_field.pop(name, None)
                wildcards.add(name)
            else:
                raise QueryError(f"In {typed!r}, {value} works only with =.")
        conditions = [c for same in by_field.values() for c in same]
        if clash := next((same for same in by_field.values() if not _can_hold(same)), None):
            conflict = f"No offer can meet {one_line(' and '.join(c.text for c in clash))}"
            return cls(tuple({(c.name, c.op): c for c in conditions}.values()), frozenset(wildcards), conflict)
        return cls(tuple(dict.fromkeys(conditions)), frozenset(wildcards))

    def __and__(self, other: "Query") -> "Query":
        """Both must hold: neither side can loosen a condition of the other."""
        conditions = tuple(dict.fromkeys(self.conditions + other.conditions))
        return Query(conditions, self.wildcards | other.wildcards, self.conflict or other.conflict)

    def __str__(self) -> str:
        return " ".join([*(f"{name}=any" for name in sorted(self.wildcards)), *(c.text for c in self.conditions)])

    @property
    def filters(self) -> dict[str, dict[str, Any]]:
        """The filters as Vast.ai takes them, with one value per field and operator. Of two, the tighter is sent."""
        wire: dict[str, dict[str, Any]] = {}
        unequal = Counter(c.name for c in self.conditions if c.op == "neq")
        for c in self.conditions:
            ops = wire.setdefault(c.name, {})
            if c.op == "in":
                ops["in"] = [v for v in ops.get("in", c.values) if v in c.values]
            elif c.op == "notin" or (c.op == "neq" and unequal[c.name] > 1):
                ops["notin"] = list(dict.fromkeys([*ops.get("notin", ()), *c.values]))
            elif c.op not in ops or (c.op in ORDERINGS and not c.holds(ops[c.op])):
                ops[c.op] = c.values[0]
        return wire

    @property
    def warnings(self) -> list[str]:
        conflict = [f"{self.conflict}, so the query is read as: {self}"] if self.conflict else []
        return [*conflict, *dict.fromkeys(warning for c in self.conditions for warning in _warnings(c))]

    def matches(self, offer: Offer) -> bool:
        return self.mismatch(offer) is None

    def mismatch(self, offer: Offer) -> str | None:
        """The first condition that the offer fails, in words. A field that the offer omits passes."""
        for c in self.conditions:
            actual = fields.read(offer, c.name)
            if actual is not None and not c.holds(actual):
                return one_line(f"{c.name} is {_as_typed(c.name, actual)}, which fails {c.text}")
        return None


def _can_hold(same: list[Condition]) -> bool:
    """Whether some value meets all these conditions on one field. Only values at or beside a bound need trying."""
    listed = next((c.values for c in same if c.op in ("eq", "in")), None)
    tried = listed or (near for c in same for value in set(c.values) for near in _around(c.name, value))
    return len(same) == 1 or any(all(c.holds(value) for c in same) for value in tried)


def _around(name: str, value: Value) -> tuple[Value, ...]:
    if name in fields.FLAGS:
        return True, False
    if (figure := number(value)) is None:
        return value, f"{value} ", "", 0
    if name in fields.WHOLE:
        return round(figure) - 1, round(figure), round(figure) + 1
    return math.nextafter(figure, -math.inf), figure, math.nextafter(figure, math.inf)


def _clauses(text: str) -> Iterator[tuple[str, str, str, str]]:
    """Each clause's field, operator, raw value and whole text."""
    at = 0
    while (at := _skip_gap(text, at)) < len(text):
        if not (name := FIELD.match(text, at)):
            raise QueryError(f"Expected a field name at {text[at : at + 30]!r}. There is no OR and no parentheses.")
        if name[0].lower() in ("and", "or"):
            raise QueryError(f"There is no {name[0]!r}: all conditions must hold. For a choice, use field in [a,b].")
        if not (sign := OPERATOR.match(text, name.end())):
            raise QueryError(
                f"Expected an operator after {name[0][:30]!r}, as in num_gpus>=2. "
                "Write a value that has spaces with underscores, as in RTX_4090."
            )
        spelling = " ".join((sign[1] or sign[2]).lower().split())
        if spelling not in OPERATORS:
            raise QueryError(f"Unknown operator {spelling[:30]!r}. Use =, !=, <, <=, >, >=, in or notin.")
        if not (value := VALUE.match(text, sign.end())):
            raise QueryError(f"The value after {text[at : sign.end()][:60]!r} is missing, unclosed or malformed.")
        key = fields.ALIASES.get(name[0].lower(), name[0].lower())
        if key in fields.CONTROL_KEYS:
            raise QueryError(f"{key} is a setting of the search, not a field of an offer.")
        yield key, OPERATORS[spelling], value[1], one_line(text[at : value.end()])
        at = value.end()


def _skip_gap(text: str, at: int) -> int:
    gap = GAP.match(text, at)
    return gap.end() if gap else at


def _values(name: str, op: str, raw: str) -> tuple[Value, ...]:
    words = [raw]
    if raw.startswith("["):
        if op not in LIST_OPERATORS:
            raise QueryError(f"A list for {name} needs the operator in or notin.")
        words = [word for word in raw[1:-1].split(",") if word.strip()]
    words = [word.strip().strip("\"'").strip() for word in words]
    if not words or not all(words):
        raise QueryError(f"The value for {name} is empty.")
    values = tuple(_value(name, word) for word in words)
    if op in ORDERINGS and (values[0] is None or isinstance(values[0], bool)):
        raise QueryError(f"{name} cannot be more or less than {words[0]}; use = or !=.")
    return values


def _value(name: str, word: str) -> Value:
    literal = LITERALS.get(word.lower(), word)
    if literal is None:
        return None
    if name in fields.FLAGS:
        if not isinstance(literal, bool) and word not in ("0", "1"):
            raise QueryError(f"{name} must be true or false, not {word[:30]!r}.")
        return literal in (True, "1")
    if name in fields.NUMBERS:
        return _figure(name, word)
    if isinstance(literal, bool):
        return literal
    if not word.isprintable():
        raise QueryError(f"The value for {name} has a character that cannot be printed.")
    return word.upper() if name == "geolocation" else word.replace("_", " ")


def _figure(name: str, word: str) -> float:
    if name == "driver_version":
        if (version := fields.driver_number(word)) is None:
            raise QueryError(f"driver_version must look like 535.86.05, not {word[:30]!r}.")
        return version
    typed = number(word.removeprefix("$"))
    if typed is None or (figure := number(typed * fields.MULTIPLIERS.get(name, 1))) is None:
        unit = f" ({fields.UNITS[name][1]})" if name in fields.UNITS else ""
        raise QueryError(f"{name} must be a plain number{unit}, not {word[:30]!r}.")
    if name in fields.MULTIPLIERS:
        figure = round(figure, 6)  # so that 24.564 GB is exactly 24564 MB
    return int(figure) if figure.is_integer() else figure


def _as_typed(name: str, value: Value) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float) and name in fields.NUMBERS:
        if name == "driver_version":
            return f"{value // 10**6:.0f}.{value // 1000 % 1000:.0f}.{value % 1000:02.0f}"
        return f"{value / fields.MULTIPLIERS.get(name, 1):.12g}"
    return str(value)


def _warnings(c: Condition) -> Iterator[str]:
    if c.name not in fields.KNOWN:
        yield f"{c.name} is not a known field; it is sent as written."
    for value in c.values:
        if c.name in fields.UNITS:
            bound, unit = fields.UNITS[c.name]
            if (number(value) or 0) > bound * fields.MULTIPLIERS.get(c.name, 1):
                yield f"{c.text} looks like the wrong unit: {c.name} is {unit}."
        elif c.name == "geolocation" and isinstance(value, str) and (len(value) != 2 or value in REGIONS):
            yield f"{value} is not a country: geolocation takes two-letter country codes, such as US or DE."
        elif c.name == "gpu_name" and isinstance(value, str) and re.match(r"[a-z\d]|RTX\d", value):
            yield f"gpu_name must match exactly, as in RTX_4090; {value!r} may match nothing."
