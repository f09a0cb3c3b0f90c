"""Curio's housekeeping pings each storage URL from whichever node runs it, and deletes one that keeps failing."""

from datetime import datetime, timedelta
from typing import NamedTuple

from curio.database import Database
from curio.reader import utc

TASK = "StorageMetaGC"
TABLE = "sector_path_url_liveness"
DELETED_AFTER = timedelta(minutes=126)
# Slack between two clocks: a run is dated by the node's, and the failure that it found by the database's.
RUN_SLACK = timedelta(minutes=10)
LONGEST_SEARCH = timedelta(days=30)


class FailingUrl(NamedTuple):
    url: str
    since: datetime  # its first failure since it was last seen alive, by our clock
    tried_by: frozenset[str]  # the addresses of the nodes that have run the task since


def failing_urls(database: Database) -> list[FailingUrl]:
    """The storage URLs that are failing, the longest failing first. Raises CurioError."""
    if not database.columns(TABLE):
        return []
    rows = database.query(
        f"SELECT url, last_dead, last_checked FROM {TABLE} "
        "WHERE last_dead IS NOT NULL AND (last_live IS NULL OR last_dead > last_live) ORDER BY last_dead"
    )
    if not rows:
        return []
    failing = [(url, utc(dead), utc(checked or dead)) for url, dead, checked in rows]
    start = max(failing[0][1], max(checked for *_, checked in failing) - LONGEST_SEARCH) - RUN_SLACK
    runs = database.query(
        "SELECT completed_by_host_and_port, MAX(work_end) FROM harmony_task_history "
        "WHERE work_end >= %s AND name = %s GROUP BY 1",
        [start, TASK],
    )
    skew = database.skew()
    return [
        FailingUrl(url, dead - skew, frozenset(address for address, end in runs if utc(end) >= dead - RUN_SLACK))
        for url, dead, _ in failing
    ]
