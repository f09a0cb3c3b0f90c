"""What the schedule does to the policy as time passes. `advanced` both applies it and forecasts it.

A change in force puts a layer on each of its settings. The layer that began last wins, and layers may end in any order.
"""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta, tzinfo
from enum import StrEnum
from typing import NamedTuple

from fleet.rules.narrowing import narrowed
from fleet.rules.policy import Policy, PolicyError
from fleet.rules.state import LOOKS_AHEAD, Coming
from fleet.rules.weekly import Span, Weekly
from fleet.rules.words import when
from vast import QueryError

FILTER = "offer_filter"
NEVER = datetime.max.replace(tzinfo=UTC)
# An operator stops automatic actions with these values. A change that was scheduled before that cannot undo them.
BRAKES = {"paused": "true", "mode": "observe"}
# If the clock is set back by less than this, a weekly window neither closes nor opens a second time. If it is set back
# further, windows follow the clock.
SET_BACK = timedelta(days=1)
MISSED = "It was not applied, since Proofherd did not run between its start and its end."


class State(StrEnum):
    WAITING = "waiting"
    IN_FORCE = "in force"
    NOT_APPLIED = "not applied"
    FINISHED = "finished"
    CANCELLED = "cancelled"


@dataclass(frozen=True, slots=True)
class Change:
    key: int  # A change that was made later has a higher key.
    values: Mapping[str, str]
    author: str
    starts_at: datetime
    ends_at: datetime | None = None
    weekly: Weekly | None = None
    proposed: bool = False  # the agent proposed it, so its filter can only narrow offer_filter
    cancelled: bool = False
    held_back: Collection[str] = ()  # the BRAKES that an operator has set since this change was made
    last: Span | None = None  # the latest occurrence that came due
    open: bool = False  # that occurrence has not ended
    problem: str = ""  # why that occurrence was not applied, or not wholly

    def __str__(self) -> str:
        return f"scheduled change {self.key}"

    @property
    def settings(self) -> str:
        """The settings as they would be typed. The agent's filter only adds conditions, so it is shown with +=."""
        return " ".join(f"{n}{'+' * (self.proposed and n == FILTER)}={value}" for n, value in self.values.items())

    def timing(self, now: datetime, zone: tzinfo) -> str:
        window = f"weekly {self.weekly.text} ({zone})" if self.weekly else ""
        start = f"from {when(self.starts_at, zone)}" if self.starts_at > now or not (window or self.ends_at) else ""
        end = f"until {when(self.ends_at, zone)}" if self.ends_at else ""
        return " ".join(filter(None, (window, start, end)))

    def described(self, now: datetime, zone: tzinfo) -> str:
        return f"{self.settings} {self.timing(now, zone)}"

    @property
    def lasting(self) -> bool:
        """Whether the change has only a start. It then becomes the policy for good, like an operator's plain change."""
        return not (self.ends_at or self.weekly or self.proposed)

    def state(self, *, holds: bool, finished: bool = False) -> State:
        """`holds` says whether the change has a layer on any setting, even a layer that a later one covers."""
        if holds:
            return State.IN_FORCE
        if self.cancelled:
            return State.CANCELLED
        return State.NOT_APPLIED if self.problem else State.FINISHED if finished else State.WAITING

    def next_span(self, now: datetime, zone: tzinfo) -> Span | None:
        """The occurrence that should be open now, or else the next one."""
        start, end = self.starts_at, self.ends_at or NEVER
        if self.cancelled:
            return None
        if not self.weekly:
            if self.last and not self.open:
                return None
            return Span(start, end) if (now if self.open else max(start, now)) < end else None
        if self.last and self.last.start - SET_BACK < now < self.last.end:
            now = max(now, self.last.start) if self.open else self.last.end
        span = self.weekly.next_span(max(now, start), zone)
        span = Span(max(span.start, start), min(span.end, end))
        return span if max(span.start, now) < span.end else None

    def stays_open(self, span: Span, now: datetime) -> bool:
        """Whether `span` is the occurrence that is already open, which a new time zone may have moved."""
        if not (self.open and self.last and self.weekly):
            return self.open
        start, end = self.last
        return span.start < end and start < span.end and (span.start <= now or start - SET_BACK < now < start)


class Layer(NamedTuple):
    change: int
    setting: str
    value: str
    before: str  # the setting's value under this layer
    key: int | None = None  # the key of the layer's row, once it is stored


class Turn(NamedTuple):
    """The start or end of a change. If the change has a `problem`, it came due but was not wholly applied."""

    change: Change
    began: bool

    def __str__(self) -> str:
        return str(self.change) if self.began else f"the end of {self.change}"


@dataclass(slots=True)
class Timetable:
    """The policy in force, and the changes that have yet to finish."""

    policy: Policy
    changes: dict[int, Change] = field(default_factory=dict)
    layers: list[Layer] = field(default_factory=list)  # oldest first
    turns: list[Turn] = field(default_factory=list)  # the starts and ends that led to this timetable
    errors: dict[int, str] = field(default_factory=dict)  # why each change that just came due could not begin
    stuck: dict[Layer, str] = field(default_factory=dict)  # layers that should have ended, and why they cannot

    def adding(self, change: Change) -> "Timetable":
        return replace(self, changes={**self.changes, change.key: change})

    def set_by_hand(self, policy: Policy, settings: Collection[str]) -> "Timetable":
        """The timetable after an operator has changed these settings by hand."""
        changes = {key: replace(c, held_back=braked(c.held_back, policy, settings)) for key, c in self.changes.items()}
        return Timetable(policy, changes, [layer for layer in self.layers if layer.setting not in settings])

    @property
    def cause(self) -> str:
        return " and ".join(dict.fromkeys(map(str, self.turns)))

    def holds(self, key: int) -> bool:
        return any(layer.change == key for layer in self.layers)

    def finished(self, change: Change, now: datetime) -> bool:
        over = not change.next_span(now, self.policy.zone) if change.weekly or not change.last else True
        return over and not self.holds(change.key)


class Period(NamedTuple):
    at: datetime
    table: Timetable


def braked(held_back: Collection[str], policy: Policy, settings: Collection[str]) -> list[str]:
    """A change's `held_back`, once an operator has set these settings by hand."""
    text = policy.as_text()
    return [name for name, brake in BRAKES.items() if (text[name] == brake if name in settings else name in held_back)]


def over(before: str, setting: str, value: str, *, narrows: bool) -> str:
    """The value that results when `value` is laid on `before`. Raises PolicyError."""
    try:
        return narrowed(before, value) if narrows and setting == FILTER else value
    except QueryError as error:
        raise PolicyError({setting: str(error)}) from None


def advanced(table: Timetable, now: datetime, among: Collection[int] | None = None) -> Timetable:
    """The timetable as it should stand now, however long ago it was last advanced.

    If `among` is given, only the changes with those keys are checked for being due.
    """
    table = Timetable(table.policy, dict(table.changes), list(table.layers))
    opening: dict[int, Span] = {}
    ending = {layer.change for layer in table.layers if not table.changes[layer.change].open}
    for key in table.changes if among is None else among:
        change = table.changes[key]
        span = change.next_span(now, table.policy.zone)
        if span and change.stays_open(span, now):
            table.changes[key] = replace(change, last=span)
            continue
        if change.open:
            ending.add(key)
            # A window that closes early, because of a new time zone or a wrong clock, may open again.
            last = None if change.weekly and change.last and now < change.last.end else change.last
            table.changes[key] = replace(change, open=False, last=last, problem=change.problem * (not change.weekly))
        elif not (span or change.last or change.weekly or change.cancelled):
            table.changes[key] = replace(change, problem=MISSED)
        if span and span.start <= now:
            opening[key] = span
    _settle(table, ending, opening)
    return table


def forecast(table: Timetable, now: datetime, until: datetime) -> Iterator[Period]:
    """The timetable as it should stand now, and then after each start or end."""
    table, zone = advanced(table, now), ""
    turns_at: dict[int, datetime] = {}
    due: Collection[int] = ()
    yield Period(now, table)
    while True:
        due, zone = due if zone == table.policy.time_zone else table.changes, table.policy.time_zone
        turns_at |= {key: next_turn(table.changes[key], now, table.policy.zone) for key in due}
        now = min(turns_at.values(), default=NEVER)
        if now > until:
            return
        due = [key for key, at in turns_at.items() if at == now]
        if (table := advanced(table, now, due)).turns or table.stuck:
            yield Period(now, table)


def coming(table: Timetable, now: datetime) -> tuple[Coming, ...]:
    """The coming policies that the plan looks ahead to. A change that is due but not yet stored is dated now."""
    found, policy = [], table.policy
    for at, then in forecast(table, now, now + LOOKS_AHEAD) if table.changes else ():
        began = (turn.change for turn in then.turns if turn.began and turn.change.key not in then.errors)
        begun = frozenset(name for change in began for name in change.values)
        if begun or then.policy != policy:
            found.append(Coming(at, policy := then.policy, then.cause, begun))
    return tuple(found)


def next_turn(change: Change, now: datetime, zone: tzinfo) -> datetime:
    span = change.next_span(now, zone)
    if span and change.stays_open(span, now):
        return span.end
    return now if change.open else max(now, span.start) if span else NEVER


def _settle(table: Timetable, ending: set[int], opening: dict[int, Span]) -> None:
    """Applies the ends and starts that are due.

    One change may depend on another, as min_instances does on max_instances, so all are retried until none succeeds.
    """
    ends, starts = sorted(ending, reverse=True), sorted(opening, key=lambda key: (opening[key].start, key))
    old = [layer for layer in table.layers if layer.change in ending]
    errors, left = dict[int, str](), 0
    while left != (left := len(ends) + len(starts)):
        for key in list(ends):
            with suppress(PolicyError):
                _lift(table, [layer for layer in old if layer.change == key])
                ends.remove(key)
        for key in list(starts):
            try:
                _begin(table, replace(table.changes[key], last=opening[key], open=True, problem=""))
                starts.remove(key)
                # The change has opened again before its last end could be applied.
                ends = [other for other in ends if other != key]
            except PolicyError as error:
                errors[key] = str(error)
    # End the rest one setting at a time, so that a setting that cannot go back does not keep a raised money limit in
    # force.
    for layer in (layer for layer in old if layer.change in ends):
        try:
            _lift(table, [layer])
        except PolicyError as error:
            table.stuck[layer] = str(error)
    for key in starts:
        table.errors[key] = errors[key]
        problem = f"It was not applied, since it does not fit the policy: {errors[key]}."
        table.changes[key] = change = replace(table.changes[key], last=opening[key], open=True, problem=problem)
        table.turns.append(Turn(change, began=True))


def _begin(table: Timetable, change: Change) -> None:
    """Puts the change in force. If it does not fit the policy, raises PolicyError and changes nothing."""
    text = table.policy.as_text()
    values = {name: value for name, value in change.values.items() if not _is_braked(table, change, name, text)}
    laid = {name: over(text.get(name, ""), name, value, narrows=change.proposed) for name, value in values.items()}
    table.policy = table.policy.changed(laid)
    if change.lasting:
        table.layers = [layer for layer in table.layers if layer.setting not in values]
    else:
        table.layers += [Layer(change.key, name, value, text[name]) for name, value in values.items()]
    if left_out := " and ".join(f"{name}={text[name]}" for name in change.values if name not in values):
        change = replace(change, problem=f"It leaves {left_out}, which an operator set after it was scheduled.")
    table.changes[change.key] = change
    table.turns.append(Turn(change, began=True))


def _is_braked(table: Timetable, change: Change, name: str, text: Mapping[str, str]) -> bool:
    if name not in BRAKES or not text[name] == BRAKES[name] != change.values[name]:
        return False
    newest = next((layer.change for layer in reversed(table.layers) if layer.setting == name), 0)
    return name in change.held_back or newest > change.key


def _lift(table: Timetable, gone: list[Layer]) -> None:
    """Removes the layers in `gone`. Raises PolicyError.

    Each of their settings goes back to the value under all its layers, and the layers that stay are applied again.
    """
    ended = {(layer.change, layer.setting) for layer in gone}
    values: dict[str, str] = {}
    layers, lifted = [], None
    for layer in table.layers:
        if any(setting == layer.setting for _, setting in ended):
            values.setdefault(layer.setting, layer.before)
        if (layer.change, layer.setting) in ended:
            lifted = table.changes[layer.change]
            continue
        if (before := values.get(layer.setting)) is not None:
            layer = layer._replace(before=before)
            narrows = table.changes[layer.change].proposed
            values[layer.setting] = over(before, layer.setting, layer.value, narrows=narrows)
        layers.append(layer)
    if lifted:
        table.policy, table.layers = Policy.of({**table.policy.model_dump(), **values}), layers
        table.turns.append(Turn(lifted, began=False))
