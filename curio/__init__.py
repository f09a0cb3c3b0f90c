"""Reads demand, workers and history from a Curio cluster's database."""

from curio.database import CurioError, Database, Postgres
from curio.dsn import dsn_from_env
from curio.faults import blame
from curio.reader import Reader
from curio.types import (
    BUCKET,
    HEARTBEAT_FRESH,
    PROOF_TASKS,
    PROTECTED_TASKS,
    Attempt,
    Blame,
    Flow,
    Market,
    Reading,
    Worker,
)

__all__ = [
    "BUCKET",
    "HEARTBEAT_FRESH",
    "PROOF_TASKS",
    "PROTECTED_TASKS",
    "Attempt",
    "Blame",
    "CurioError",
    "Database",
    "Flow",
    "Market",
    "Postgres",
    "Reader",
    "Reading",
    "Worker",
    "blame",
    "dsn_from_env",
]
