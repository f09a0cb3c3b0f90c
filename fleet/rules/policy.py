"""The operator's settings. Forms, the API and the command line are all built from this one class."""

import difflib
from collections.abc import Mapping
from functools import lru_cache
from ipaddress import ip_network
from types import NoneType
from typing import Any, Literal, NamedTuple, get_args
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator, model_validator

from curio.types import PROOF_TASKS
from fleet.rules.zones import zone_named
from vast import Query

# What can prove at all. CUDA 13 needs both the driver and compute capability 7.5. Ranking judges the price.
DEFAULT_FILTER = (
    "cpu_ram>=120 cpu_cores_effective>=16 gpu_ram>=12 compute_cap>=750 cuda_vers>=13.0 disk_space>=250 inet_down>100"
)
NOMINAL_RATES = {"RTX 3090": 32.0, "A40": 36.0, "RTX 4090": 55.0, "RTX 5090": 85.0}
# A price up to this many times the one agreed still counts as agreed, before a rental and after it.
PRICE_TOLERANCE = 1.05
MOST_INSTANCES = 10_000
VERBATIM = ("image", "offer_filter", "tasks", "nominal_rates")

COLOCATED, DEDICATED = LAYOUTS = ("colocated", "dedicated")

parse_filter = lru_cache(maxsize=16)(Query.parse)


class PolicyError(ValueError):
    def __init__(self, problems: Mapping[str, str]) -> None:
        super().__init__("; ".join(f"{name}: {text}" if name else text for name, text in problems.items()))
        self.problems = problems


class Build(NamedTuple):
    """What an instance was launched as. A change of either part is rolled out."""

    image: str = ""
    layout: str = COLOCATED

    def __str__(self) -> str:
        return self.image + " in the dedicated layout" * (self.layout == DEDICATED)


def setting(default: Any, help_text: str, unit: str = "", **limits: Any) -> Any:
    return Field(default, description=help_text, json_schema_extra={"unit": unit}, **limits)


class Policy(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, str_strip_whitespace=True)

    mode: Literal["observe", "approve", "auto"] = setting(
        "observe", "observe records what would be done; approve waits for your click; auto acts."
    )
    paused: bool = setting(False, "Stops every automatic action. Rentals go on billing.")
    time_zone: str = setting("UTC", "Your time zone, like Europe/Berlin. Pages and the schedule follow it.")
    sizing: Literal["target", "follow"] = setting(
        "target", "target holds target_rate while there is demand; follow tracks the flow, up to target_rate."
    )
    target_rate: float = setting(500.0, "The capacity to hold, or the most to follow.", "proofs/h", ge=0, le=1e6)
    max_wait_minutes: int = setting(
        90,
        "Under follow, how long work may wait, so that workers stay busy. Market work never waits.",
        "min",
        ge=0,
        le=1440,
    )
    challengers: bool = setting(True, "Boot a machine that should beat the dearest worker, even after its start-up.")
    idle_rate: float = setting(20.0, "Arrivals at or under this rate are not demand.", "proofs/h", ge=0, le=1e6)
    idle_minutes: int = setting(60, "How long demand must be idle before the fleet is released.", "min", ge=0, le=1440)
    scout_hours: float = setting(
        6.0, "With no worker alive, boot one this often to look at the proof market. 0 is off.", "h", ge=0, le=8760
    )
    hold_hours: float = setting(
        3.0, "In an outage, stop instances that show no sign of proving after this long.", "h", gt=0, le=720
    )
    min_instances: int = setting(0, "Keep this many running whatever the demand.", ge=0, le=MOST_INSTANCES)
    max_instances: int = setting(20, "Never hold more, stopped ones included.", ge=0, le=MOST_INSTANCES)
    max_dph: float = setting(10.0, "Never bill faster, disks included.", "$/h", ge=0, le=1e6)
    daily_budget: float = setting(240.0, "The most for the last 24 hours plus the next one.", "$", ge=0, le=1e8)
    min_rate: float = setting(30.0, "The benchmark's pass mark.", "proofs/h", ge=0, le=1e4)
    max_cost_per_proof: float | None = setting(
        None, "Raises the pass mark to an instance's price divided by this.", "$", ge=1e-6, le=1e3
    )
    fil_usd: float | None = setting(
        None, "What a FIL is worth. With it, nothing is rented for market work that pays under cost.", "$", gt=0, le=1e6
    )
    switch_market: bool = setting(
        False,
        "Turn the proof market off as the last worker leaves, and on before the next starts. Needs CURIO_WEB_URL.",
    )
    offer_filter: str = setting(DEFAULT_FILTER, "Rent only offers that match this Vast.ai query.")
    disk_gb: int = setting(250, "Disk to rent with each instance.", "GB", ge=8, le=100_000)
    tasks: tuple[str, ...] = setting(PROOF_TASKS, "The Curio tasks that count as demand.", min_length=1)
    layout: Literal["colocated", "dedicated"] = setting(
        "colocated",
        "dedicated runs each Curio node on your own host, so a rental gets no secret; colocated, on the rental.",
    )
    image: str = setting(
        "",
        "The image to rent: cuzk, cuzk-bench and Python, and Curio too if colocated. Nothing launches until it is set.",
        max_length=1024,
        pattern=r"^[\w./:@-]*$",
    )
    allow_newer_curio: bool = setting(
        False, "Let a worker start a Curio newer than the cluster's own nodes. That migrates their database."
    )
    max_latency_ms: float | None = setting(
        500.0, "Replace a worker whose round trips to the cluster take longer. Empty is no limit.", "ms", gt=0, le=1e6
    )
    park_hours: float = setting(
        24.0,
        "Keep a released instance stopped, with its downloads, for at most this long. 0 is off.",
        "h",
        ge=0,
        le=720,
    )
    legacy_networks: tuple[str, ...] = setting(
        (), "Networks, like 10.0.0.0/8, from which old worker images may report with no token.", max_length=100
    )
    nominal_rates: dict[str, float] = setting(
        NOMINAL_RATES,
        "What to expect of one GPU until it is measured, as name:rate. RAM and cores can lower it.",
        "proofs/h",
        max_length=200,
    )

    @field_validator("*", mode="before")
    @classmethod
    def _as_typed(cls, value: Any, info: ValidationInfo) -> Any:
        """Take text as people type it: quoted, in capitals, with a dollar sign."""
        field = cls.model_fields[info.field_name or ""]
        if isinstance(value, bool) and field.annotation is not bool:
            raise ValueError("true or false does not fit here")
        if not isinstance(value, str):
            return value
        text = value.strip()
        if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
            text = text[1:-1].strip()
        if text.lower() in ("", "none", "null", "unset") and NoneType in get_args(field.annotation):
            return None
        if text.lower() in ("none", "null", "unset") and field.default in ("", ()):
            return field.default
        return text if info.field_name in VERBATIM else text.lower().removeprefix("$")

    @field_validator("tasks", mode="before")
    @classmethod
    def _known_tasks(cls, value: Any) -> Any:
        known = {name.lower(): name for name in PROOF_TASKS}
        names = [str(name).lower() for name in _listed(value)]
        if unknown := [name for name in names if name not in known]:
            raise ValueError(f"{unknown[0]!r} is not a proof task; choose from {', '.join(PROOF_TASKS)}")
        return tuple(dict.fromkeys(known[name] for name in names))

    @field_validator("legacy_networks", mode="before")
    @classmethod
    def _networks(cls, value: Any) -> Any:
        return tuple(str(ip_network(str(network), strict=False)) for network in _listed(value))

    @field_validator("nominal_rates", mode="before")
    @classmethod
    def _pairs(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        pairs = (item.rpartition(":") for item in _listed(value))
        return {name.strip().replace("_", " "): rate for name, _, rate in pairs}

    @field_validator("nominal_rates")
    @classmethod
    def _positive_rates(cls, rates: dict[str, float]) -> dict[str, float]:
        if not all(name.isprintable() and name and 0 < rate <= 1e4 for name, rate in rates.items()):
            raise ValueError("write each as a GPU's name and a rate above 0, like RTX 4090:55")
        return rates

    @field_validator("time_zone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        return zone_named(name).key

    @field_validator("offer_filter")
    @classmethod
    def _parses(cls, text: str) -> str:
        parse_filter(text)
        return text

    @model_validator(mode="after")
    def _consistent(self) -> "Policy":
        if self.min_instances > self.max_instances:
            raise ValueError(f"min_instances ({self.min_instances}) is above max_instances ({self.max_instances})")
        return self

    def changed(self, changes: Mapping[str, Any]) -> "Policy":
        """This policy with `changes` made, or a PolicyError that names every bad value."""
        return Policy.of(self.model_dump(), changes)

    @staticmethod
    def of(stored: Mapping[str, Any], changes: Mapping[str, Any] | None = None) -> "Policy":
        """As `changed`. A filter that contradicts itself is refused only as a change, so that a stored one loads."""
        try:
            policy = Policy.model_validate({**stored, **(changes or {})})
        except ValidationError as error:
            problems = {str(e["loc"][0]) if e["loc"] else "": _explain(e) for e in error.errors()}
            raise PolicyError(problems) from None
        conflict = parse_filter(policy.offer_filter).conflict
        if conflict and "offer_filter" in (changes or {}) and policy.offer_filter != stored.get("offer_filter"):
            raise PolicyError({"offer_filter": f"{conflict}. For a choice, use field in [a,b]."})
        return policy

    def as_text(self) -> dict[str, str]:
        """Each value as it would be typed."""
        return {name: _text(value) for name, value in self}

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.time_zone)

    @property
    def build(self) -> Build:
        return Build(self.image, self.layout)

    @property
    def standstill(self) -> str:
        """What keeps automatic actions from being taken; empty if nothing does."""
        return "the pause" if self.paused else "observe mode" if self.mode == "observe" else ""

    def pass_mark(self, dph: float) -> float:
        return max(self.min_rate, dph / self.max_cost_per_proof if self.max_cost_per_proof else 0)


def _listed(value: Any) -> list[Any]:
    if isinstance(value, str):
        return [item for part in value.strip("[]'\" ").split(",") if (item := part.strip(" '\""))]
    if isinstance(value, list | tuple):
        return list(value)
    raise ValueError("give a comma-separated list")


def _explain(error: Any) -> str:
    if error["type"] == "extra_forbidden":
        close = difflib.get_close_matches(error["loc"][0], Policy.model_fields, n=1)
        return "no such setting" + (f"; did you mean {close[0]}?" if close else "")
    if error["type"] == "value_error":
        return str(error["ctx"]["error"])
    if error["type"] == "string_pattern_mismatch":
        return "an image name has only letters, digits and . / : @ _ -"
    return f"{error['msg'].removeprefix('Input ')}, not {str(error['input'])[:40]!r}"


def _text(value: Any) -> str:
    match value:
        case None:
            return ""
        case bool():
            return str(value).lower()
        case float():
            return f"{value:.12g}"
        case tuple():
            return ",".join(value)
        case dict():
            return ",".join(f"{name}:{rate:g}" for name, rate in value.items())
    return str(value)
