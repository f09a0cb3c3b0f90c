"""The Go manager's rows, typed. SQLite lets any column hold anything, so every value is checked."""

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime

from fleet.legacy.source import Row
from fleet.operator.input_checks import LARGEST_ID, visible
from fleet.rules.record import MOST_RATE_PER_GPU, Config

WHOLE = re.compile(r"([0-9]{1,19})(?:\.0*)?")
LABEL = re.compile(r"C\.([0-9]{1,18})")
GO_ZONE = re.compile(r"( [+-][0-9]{4})? [A-Z]{3,5}(?: m=\S+)?$")  # Go prints "… +0000 UTC".
EARLIEST = datetime(2000, 1, 1, tzinfo=UTC)
LARGEST_RUNNER_ID, MOST_GPUS, MOST_DPH, MOST_RAM_MB = 2**53, 1000, 10_000, 32_000_000
COUNTER = "runner_id_seq"


class Left(Exception):
    """The row is not imported. The message says why."""


@dataclass(slots=True)
class Cells:
    """One row's values. An optional one that cannot be read is None, and its column is noted in `unread`."""

    row: Row
    unread: list[str] = field(default_factory=list)

    def text(self, column: str) -> str:
        return "" if (value := self.row.get(column)) is None else str(value)

    def whole(self, column: str, most: int = LARGEST_ID) -> int | None:
        """The column's whole number, or None. Go writes 0 for an unknown number, so 0 is None too."""
        if (match := WHOLE.fullmatch(self.text(column).strip())) and int(match[1]) <= most:
            return int(match[1]) or None
        self._pass_over(column)
        return None

    def number(self, column: str, most: float) -> float | None:
        with suppress(ValueError):
            if 0 <= (value := float(self.text(column))) <= most:
                return value
        self._pass_over(column)
        return None

    def moment(self, column: str) -> datetime | None:
        with suppress(ValueError, OverflowError):
            found = datetime.fromisoformat(GO_ZONE.sub(r"\1", self.text(column).strip()[:80]))
            if (found := found.replace(tzinfo=found.tzinfo or UTC).astimezone(UTC)) >= EARLIEST:
                return found
        self._pass_over(column)
        return None

    def machine_id(self) -> int:
        column = "host_id" if keyed_by_host(self.row) else "machine_id"
        if machine_id := self.whole(column):
            return machine_id
        raise Left(f"its {column} is not a machine id")

    def _pass_over(self, column: str) -> None:
        if self.text(column).strip():
            self.unread.append(column)


def keyed_by_host(row: Row) -> bool:
    return "host_id" in row and "machine_id" not in row


# A row's `key` is the same in every copy of the file, in either layout, so it tells whether the row was imported.


def rental_key(vast_id: int, uuid: str) -> str:
    return f"{vast_id} {uuid[:64]}"


@dataclass(frozen=True, slots=True)
class Rental:
    vast_id: int
    uuid: str
    runner_id: int | None
    state: str
    host_id: int | None
    machine_id: int | None
    gpu_name: str
    num_gpus: int
    location: str
    dph: float
    min_rate: float
    bench_rate: float | None
    registered_at: datetime | None
    param_done_at: datetime | None
    bench_done_at: datetime | None
    killed_at: datetime | None
    kill_reason: str
    specs: dict[str, int | str]  # keyed by the field names of /api/dashboard

    @property
    def key(self) -> str:
        return rental_key(self.vast_id, self.uuid)

    @property
    def killed(self) -> bool:
        return self.state == "killed"

    @property
    def config(self) -> Config:
        return Config(self.machine_id or 0, self.gpu_name, self.num_gpus)


@dataclass(frozen=True, slots=True)
class Benchmark:
    config: Config
    best_rate: float
    measured_at: datetime | None  # the time of the latest run, which may not be the best one
    cpu_ram_mb: int | None

    @property
    def key(self) -> str:
        return " ".join(map(str, [*self.config, self.best_rate, self.measured_at]))


@dataclass(frozen=True, slots=True)
class BadHost:
    machine_id: int
    reason: str
    added_at: datetime | None

    @property
    def key(self) -> str:
        return str(self.machine_id)


@dataclass(frozen=True, slots=True)
class Remark:
    id: int | None
    machine_id: int
    text: str
    author: str
    created_at: datetime | None

    @property
    def key(self) -> str:
        """SQLite reuses a deleted row's id, so the key holds more than the id."""
        return f"{self.id} {self.machine_id} {self.created_at} {hashlib.sha256(self.text.encode()).hexdigest()[:16]}"


@dataclass(frozen=True, slots=True)
class Counter:
    last_runner_id: int

    @property
    def key(self) -> str:
        return f"{COUNTER} {self.last_runner_id}"


Typed = Rental | Benchmark | BadHost | Remark | Counter


def _rental(cells: Cells) -> Rental:
    label = LABEL.fullmatch(cells.text("label").strip())
    if not (vast_id := cells.whole("vast_id") or (label and int(label[1]))):
        raise Left("it has no vast_id, and its label is not C.<instance id>")
    num_gpus = cells.whole("num_gpus", MOST_GPUS)
    most_rate = MOST_RATE_PER_GPU * (num_gpus or 1)
    return Rental(
        vast_id=vast_id,
        uuid=cells.text("uuid"),
        runner_id=cells.whole("runner_id", LARGEST_RUNNER_ID),
        state=cells.text("state"),
        host_id=cells.whole("host_id"),
        machine_id=cells.whole("machine_id"),
        gpu_name=cells.text("gpu_name").strip()[:100],
        num_gpus=num_gpus or 1,
        location=cells.text("geolocation")[:100],
        dph=cells.number("dph_total", MOST_DPH) or 0,
        min_rate=cells.number("min_rate", most_rate) or 0,
        bench_rate=cells.number("bench_rate", most_rate),
        registered_at=cells.moment("registered_at"),
        param_done_at=cells.moment("param_done_at"),
        bench_done_at=cells.moment("bench_done_at"),
        killed_at=cells.moment("killed_at"),
        kill_reason=cells.text("kill_reason"),
        specs={name: cells.whole(name, MOST_RAM_MB) or 0 for name in ("cpu_ram_mb", "gpu_ram_mb")}
        | {name: cells.text(name)[:300] for name in ("ssh_cmd", "public_ip")},
    )


def _benchmark(cells: Cells) -> Benchmark:
    machine_id, gpu_name = cells.machine_id(), cells.text("gpu_name").strip()[:100]
    if not gpu_name or not (num_gpus := cells.whole("num_gpus", MOST_GPUS)):
        raise Left("it does not say which GPUs, or how many")
    if not (rate := cells.number("bench_rate", MOST_RATE_PER_GPU * num_gpus)):
        raise Left(f"its bench_rate is not a number above 0 and at most {MOST_RATE_PER_GPU:,.0f} per GPU")
    config = Config(machine_id, gpu_name, num_gpus)
    return Benchmark(config, rate, cells.moment("measured_at"), cells.whole("cpu_ram_mb", MOST_RAM_MB))


def _bad_host(cells: Cells) -> BadHost:
    return BadHost(cells.machine_id(), cells.text("reason"), cells.moment("added_at"))


def _remark(cells: Cells) -> Remark:
    machine_id, text = cells.machine_id(), cells.text("note")
    if not any(map(visible, "".join(text.split()))):
        raise Left("it has no text")
    return Remark(cells.whole("id"), machine_id, text, cells.text("author").strip(), cells.moment("created_at"))


def _counter(cells: Cells) -> Counter:
    if cells.text("key") != COUNTER:
        raise Left(f"only {COUNTER} has a use here")
    value = cells.whole("value", LARGEST_RUNNER_ID)
    if cells.unread:
        raise Left("its value is not a runner id")
    return Counter(value or 0)


@dataclass(frozen=True, slots=True)
class Table:
    parse: Callable[[Cells], Typed]  # raises Left
    named_by: tuple[str, ...]


TABLES = {
    "instances": Table(_rental, ("uuid", "label")),
    "host_perf": Table(_benchmark, ("machine_id", "host_id", "gpu_name", "num_gpus")),
    "bad_hosts": Table(_bad_host, ("machine_id", "host_id", "reason")),
    "machine_notes": Table(_remark, ("id", "machine_id", "note")),
    "counters": Table(_counter, ("key", "value")),
}
