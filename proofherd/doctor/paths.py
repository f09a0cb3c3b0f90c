"""Checks that our nodes reach the cluster's storage, which Curio's housekeeping would otherwise forget."""

from functools import partial

import httpx

from curio import CurioError, Database, Postgres, storage
from fleet.clients import connect
from fleet.rules.policy import COLOCATED
from fleet.rules.words import counted
from proofherd.doctor import layouts, probes
from proofherd.doctor.findings import Result, Status, named, unless

DANGER = (
    f"Each of our nodes may run Curio's {storage.TASK}, which tries every storage URL from that node. It deletes one "
    "that has failed for about two hours from the cluster's index, and with a path's last URL its sectors' locations. "
    "Proofherd cordons its nodes after an hour of that, and they prove nothing until the URL is seen alive."
)
UNREADABLE = "an unreadable address"
BEHIND_A_PROXY = (502, 503, 504)


def reachable() -> Result:
    database = connect().curio.database
    try:
        urls, failing = _urls(database), storage.failing_urls(database)
    except CurioError as error:
        return Status.WARNING, f"{error}. {DANGER} It can do that only if it may read {storage.TABLE}."
    if not urls:
        return Status.OK, "The cluster lists no storage URL."
    origins, count = {probes.origin(url) or UNREADABLE for url in urls}, counted(len(urls), "storage URL")
    if (in_use := layouts.in_use()) == {COLOCATED}:
        return Status.WARNING, _from_rentals(count, origins)
    if away := layouts.elsewhere():
        return Status.SKIPPED, f"The nodes must reach {count}. {away} {DANGER}"
    if not isinstance(database, Postgres):
        return Status.SKIPPED, "The simulated cluster's storage is not tried."
    with probes.client() as client:
        found = probes.each(partial(_knock, client), sorted(origins))
    if dead := [origin for origin, fault in found.items() if fault]:
        mend = "Let it reach them, or detach in Curio the paths that are gone."
        return Status.FAILED, f"This host does not reach the storage at {named(dead)}. {DANGER} {mend}"
    if COLOCATED in in_use:
        return Status.WARNING, _from_rentals(count, origins)
    doubts = []
    if late := origins - found.keys():
        doubts.append(f"There was no time to hear from {named(late)}.")
    if failing:
        names = named(probes.origin(each.url) or UNREADABLE for each in failing)
        doubts.append(f"Curio's own last try of {names} failed: see last_dead_reason in {storage.TABLE}.")
    return unless([*doubts, DANGER] if doubts else [], f"The cluster lists {count}, and this host reaches them all.")


def _from_rentals(count: str, origins: set[str]) -> str:
    return (
        f"The cluster lists {count} ({named(origins)}), which a colocated rental may not reach. {DANGER} "
        "Use `proofherd policy layout=dedicated`, or give rentals a way to each."
    )


def _urls(database: Database) -> set[str]:
    columns = {"storage_path": "urls", storage.TABLE: "url"}
    queries = [f"SELECT {column} FROM {table}" for table, column in columns.items() if database.columns(table)]
    return {url.strip() for sql in queries for (text,) in database.query(sql) for url in (text or "").split(",")} - {""}


def _knock(client: httpx.Client, origin: str) -> str:
    """What is wrong with this storage address, or "". We send no token, so a refusal counts as an answer."""
    if origin == UNREADABLE:
        return origin
    try:
        return "a proxy answers for it" * (client.head(origin).status_code in BEHIND_A_PROXY)
    except (*probes.BAD_REQUEST, RuntimeError) as error:  # The client is closed once time is up.
        return type(error).__name__
