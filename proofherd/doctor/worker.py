"""Checks what a colocated rental would be given. An image may bring settings of its own, so most findings only warn."""

import json
from collections.abc import Iterator

from django.conf import settings
from psycopg.conninfo import conninfo_to_dict

from proofherd.config.parsing import WORKER_PREFIX as PREFIX
from proofherd.doctor.findings import Result, Status, named, unless
from proofherd.doctor.scripts import given as setting
from vast.client import SIZE_LIMITS
from worker.settings import Settings

OUR_SHARE = 1000  # the bytes of the env that are kept for what a launch adds
LONGEST_SURE_VALUE = 256  # Vast.ai states this limit, but not what it applies to.
LOOPBACK = ("127.", "localhost", "::1")


def _as_the_worker_reads_it() -> Settings:
    # These two settings exist only on a rental, so they get stand-ins.
    return Settings({**settings.WORKER_ENV, "CURIO_LISTEN": "127.0.0.1:12300", "BENCH_C1": __file__})


def environment() -> Result:
    given: dict[str, str] = settings.WORKER_ENV
    key = settings.VAST_API_KEY
    if leaks := [PREFIX + name for name, value in given.items() if key and key in value]:
        return Status.FAILED, f"{named(leaks)} would give your Vast.ai key to every host. Remove it."
    if (size := len(json.dumps(given))) > SIZE_LIMITS["env"] - OUR_SHARE:
        return Status.FAILED, f"The {PREFIX} settings take {size:,} bytes, too many for Vast.ai. Shorten them."
    return unless(_gaps(given), "The tunnel, the database and Lotus are set. Only a rental can try them.")


def _gaps(given: dict[str, str]) -> Iterator[str]:
    worker = _as_the_worker_reads_it()
    user, password = setting(given, "user"), setting(given, "password")
    yield from (f"The supervisor would refuse to boot: {fault}" for fault in worker.faults)
    if not worker.tunnel and worker.db_hosts[0].startswith(LOOPBACK):
        yield f"A worker has no way to the database. Set {PREFIX}TUNNEL_COMMAND, or {PREFIX}CURIO_DB_HOST."
    if not password:
        yield f"A worker would try Curio's default password. Set {PREFIX}CURIO_DB_USER and {PREFIX}CURIO_DB_PASSWORD."
    if user and user == conninfo_to_dict(settings.CURIO_DSN or "").get("user"):
        yield "Workers have the same database user as Proofherd. They must write and it need not, so give each its own."
    if not given.get("FULLNODE_API_INFO"):
        yield f"Lotus's address comes from the layers. If a worker cannot reach that, set {PREFIX}FULLNODE_API_INFO."
    if long := [PREFIX + name for name, value in given.items() if len(value) > LONGEST_SURE_VALUE]:
        yield f"Vast.ai may cut a value over {LONGEST_SURE_VALUE} characters. On a trial rental, check {named(long)}."
