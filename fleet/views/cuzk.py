"""cuzk's status, fit to show. A stranger sent it, so any part may be missing, huge or of another type."""

from typing import Any

MOST_JOBS, MOST_PARTITIONS, MOST_GPUS, TEXT_LIMIT = 12, 32, 16, 40
LARGEST = 10**15
GIB = 2**30
STATES = ("pending", "synthesizing", "synth_done", "gpu", "done", "failed")


def pipeline(status: object) -> dict[str, Any] | None:
    """None if it holds nothing that we know."""
    used, total = (_number(status, "memory", name) for name in ("used_bytes", "total_bytes"))
    facts = {
        "Completed": _number(status, "counters", "total_completed"),
        "Failed": _number(status, "counters", "total_failed"),
        "Queued": _number(status, "counters", "queue_depth"),
        "Synthesizing": _number(status, "synthesis", "active"),
        "Memory used, GiB": used and used / GIB,
        "Memory budget, GiB": total and total / GIB,
    }
    found = {
        "facts": [(name, value) for name, value in facts.items() if value is not None],
        "jobs": [_job(job) for job in _rows(status, "pipelines", MOST_JOBS)],
        "gpus": [
            {"ordinal": _number(gpu, "gpu_ordinal"), "state": _text(gpu, "state"), "job": _text(gpu, "current_job")}
            for gpu in _rows(status, "gpu_workers", MOST_GPUS)
        ],
    }
    return found if any(found.values()) else None


def _job(job: object) -> dict[str, Any]:
    states = [_text(part, "state") for part in _rows(job, "partitions", MOST_PARTITIONS)]
    return {
        "id": _text(job, "job_id"),
        "kind": _text(job, "proof_kind"),
        "seconds": _number(job, "started_secs_ago"),
        "partitions": [state if state in STATES else "unknown" for state in states],
    }


def _at(value: object, *path: str) -> object:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def _number(value: object, *path: str) -> float | None:
    found = _at(value, *path)
    return found if isinstance(found, int | float) and not isinstance(found, bool) and 0 <= found < LARGEST else None


def _text(value: object, name: str) -> str:
    found = _at(value, name)
    return found[:TEXT_LIMIT] if isinstance(found, str) else ""


def _rows(value: object, name: str, most: int) -> list[object]:
    found = _at(value, name)
    return [row for row in found[:most] if isinstance(row, dict)] if isinstance(found, list) else []
