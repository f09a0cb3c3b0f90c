"""What the instance's environment says."""

import ipaddress
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path

from worker.catalogue import GATEWAY, PARAMS

# SSH logins see only these: a variable that we do not know may be a secret.
SHOWN_TO_LOGINS = re.compile(
    r"CURIO_(LISTEN|NODE_NAME|LAYERS|MAX_VERSION|REPO_PATH|DB_(HOST|HOST_CQL|PORT|CASSANDRA_PORT|NAME|USER|LOAD_BALANCE))"
    r"|CUZK_(STATUS_)?PORT|FIL_PROOFS_PARAMETER_CACHE|MIN_RATE|BENCH_C1|PROOFHERD_URL|CONTAINER_ID|VAST_CONTAINERLABEL"
)
PLAIN_VALUE = re.compile(r"[\w .,:/+=-]*")  # /etc/environment has no escapes
RELEASE = re.compile(r"(?<![\d.])(\d{1,9})\.(\d{1,9})\.(\d{1,9})(?!\d)")


@dataclass(frozen=True)
class Timing:
    """The supervisor's intervals and timeouts, in seconds. SUPERVISOR_<NAME>_SECONDS changes one."""

    tick: float = 1
    heartbeat: float = 30
    retry: float = 10  # between tries of a report or a cordon, and between log batches
    patience: float = 90  # how long a decision waits for a silent manager
    probe: float = 30
    round_trip: float = 300
    tunnel_dead: float = 120
    row_lost: float = 480  # Curio deletes a row after 10 silent minutes, and beats once a minute
    backoff: float = 5
    most_backoff: float = 120
    fetch_stall: float = 360  # longer than the check of a large file; two such stalls fit in the manager's 15 minutes
    gateway_silent: float = 60  # how long one of our own downloads waits for data
    benchmark: float = 2400
    cuzk_silent: float = 300
    drain_quiet: float = 40  # a node reads its cordon within 30 seconds
    drain: float = 1800  # Curio's own limit on one proof
    stop: float = 30


class Settings:
    """A bad value is noted in `faults`, so that the supervisor lives to report it."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self.env = dict(env)
        self.faults: list[str] = []
        self.root = Path(self._text("PROOFHERD_ROOT") or "/")
        self.home = self.root / "var/lib/proofherd"
        self.dedicated = self._text("PROOFHERD_LAYOUT") == "dedicated"
        self.url, self.token = self._text("PROOFHERD_URL").rstrip("/"), self._text("PROOFHERD_TOKEN")
        self.label, self.name = self._text("VAST_CONTAINERLABEL"), self._text("CURIO_NODE_NAME")
        self.listen, self.max_version = self._text("CURIO_LISTEN"), self._text("CURIO_MAX_VERSION")
        self.min_rate = self._number("MIN_RATE", 0)
        self.tunnel = self._text("TUNNEL_COMMAND")
        self.layers = _items(self._text("CURIO_LAYERS")) or ["snark-provider"]
        self.db_hosts = _items(self._text("CURIO_DB_HOST", "CURIO_HARMONYDB_HOSTS")) or ["127.0.0.1"]
        self.db_port = int(self._number("CURIO_DB_PORT", self._number("CURIO_HARMONYDB_PORT", 5433, 65535), 65535))
        self.cuzk_port = int(self._number("CUZK_PORT", 9820, 65535))
        self.status_port = int(self._number("CUZK_STATUS_PORT", 9821, 65535))
        self.params = Path(self._text("FIL_PROOFS_PARAMETER_CACHE") or self.root / "var/tmp/filecoin-proof-parameters")
        self.c1 = Path(self._text("BENCH_C1") or self.root / "opt/proofherd/c1.json")
        self.proof_params = sorted({"porep", *_items(self._text("PROOF_PARAMS"))})  # The benchmark needs PoRep's.
        self.gateway = (self._text("IPFS_GATEWAY") or GATEWAY).rstrip("/") + "/"
        self.other_files = self._text("SUPERVISOR_FILES")
        usual = {field.name: getattr(Timing, field.name) for field in fields(Timing)}
        self.timing = Timing(**{k: self._number(f"SUPERVISOR_{k.upper()}_SECONDS", v) for k, v in usual.items()})
        if not self.dedicated:
            self._check_curio()
        elif not set(self.proof_params) <= set(PARAMS):
            self.faults.append(f"PROOF_PARAMS must be porep or porep,snap, not {self._text('PROOF_PARAMS')!r}.")

    def child_env(self) -> dict[str, str]:
        env = {name: value for name, value in self.env.items() if name not in ("PROOFHERD_TOKEN", "CONTAINER_API_KEY")}
        if self.tunnel and not self._text("CURIO_DB_LOAD_BALANCE", "CURIO_HARMONYDB_LOAD_BALANCE"):
            env["CURIO_DB_LOAD_BALANCE"] = "false"  # Or Curio dials database nodes that the tunnel does not reach.
        if not self.dedicated:
            env["CURIO_LAYERS"] = ",".join(self.layers)
        return env | {"FIL_PROOFS_PARAMETER_CACHE": str(self.params)}

    def for_logins(self, old: str) -> str:
        """The new text of /etc/environment."""
        kept = [line for line in old.splitlines() if not SHOWN_TO_LOGINS.fullmatch(line.partition("=")[0])]
        ours = [
            f'{name}="{value}"'
            for name, value in sorted(self.child_env().items())
            if SHOWN_TO_LOGINS.fullmatch(name) and PLAIN_VALUE.fullmatch(value)
        ]
        return "".join(f"{line}\n" for line in kept + ours)

    def allows(self, version: str) -> bool:
        """Whether this Curio version may start, for when the manager is silent."""
        ours, limit = _release(version), _release(self.max_version)
        return not self.max_version or bool(ours and limit and ours <= limit)

    def _text(self, *names: str) -> str:
        return next(filter(None, (self.env.get(name, "").strip() for name in names)), "")

    def _number(self, name: str, default: float, most: float = 1e6) -> float:
        try:
            value = float(self._text(name) or default)
        except ValueError:
            value = math.nan
        if 0 <= value <= most:
            return value
        self.faults.append(f"{name} must be a number from 0 to {most:.0f}, not {self._text(name)!r}.")
        return default

    def _check_curio(self) -> None:
        if "post" in (layer.lower() for layer in self.layers):
            self.faults.append("CURIO_LAYERS holds post, which must never run on a rental.")
        if not _is_address(self.listen):
            self.faults.append(f"CURIO_LISTEN must be an IPv4 address of its own and a port, not {self.listen!r}.")
        if self._text("PAVAIL") and not self.tunnel:
            self.faults.append("PAVAIL is set, but there is no TUNNEL_COMMAND to use it.")


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _release(version: str) -> tuple[int, ...]:
    found = RELEASE.search(version)
    return tuple(map(int, found.groups())) if found else ()


def _is_address(text: str) -> bool:
    host, _, port = text.partition(":")
    try:
        return not ipaddress.IPv4Address(host).is_unspecified and 0 < int(port) < 65536
    except ValueError:
        return False
