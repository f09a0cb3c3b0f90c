"""Checks that Curio's database and web RPC are as the reader expects."""

from collections.abc import Iterator
from datetime import timedelta

import curio
from curio import survey
from curio.reader import FUTURE_SLACK
from fleet.clients import connect
from fleet.models import Instance, current_policy
from fleet.rules import versions
from fleet.rules.policy import COLOCATED
from fleet.rules.words import counted, span
from proofherd.doctor import layouts
from proofherd.doctor.findings import Result, Status, named, unless

HOUR = timedelta(hours=1)
MOST_SKEW = timedelta(minutes=1)
HISTORY_NEEDED = timedelta(days=3)
FIRST_WITH_CUZK = (1, 28, 1)
# What an older Curio may lack, and what is lost without it.
OPTIONAL = {
    ("harmony_machines", "unschedulable"): "a worker cannot be cordoned",
    ("harmony_machine_details", "tasks"): "your own nodes' tasks are unknown",
    ("sectors_sdr_pipeline", "after_porep"): "sectors that await a PoRep are unseen with no worker alive",
    ("sectors_snap_pipeline", "after_prove"): "sectors that await a Snap proof are unseen with no worker alive",
    ("proofshare_meta", "enabled"): "the proof market is unseen",
    ("proofshare_queue", "submit_done"): "market jobs are unseen",
}


def _read() -> curio.Reading:
    outside = connect()
    return outside.curio.read(outside.clock.now(), tasks=curio.PROOF_TASKS, lookback=HOUR)


def _attempts() -> list[curio.Attempt]:
    outside = connect()
    return outside.curio.attempts(outside.clock.now() - HOUR)


def readable() -> Result:
    try:
        nodes, attempts = _read().workers, _attempts()
    except curio.CurioError as error:
        return Status.FAILED, f"{str(error).rstrip('.')}. Check CURIO_DB_URL, and that this machine can reach it."
    return (
        Status.OK,
        f"It lists {counted(len(nodes), 'node')}, and {counted(len(attempts), 'attempt')} in the last hour.",
    )


def tables() -> Result:
    database = connect().curio.database
    lacks = [
        f"Without {table}.{column}, {loss}."
        for (table, column), loss in OPTIONAL.items()
        if column not in database.columns(table)
    ]
    return unless([*lacks, "Upgrade Curio."] if lacks else [], "Its tables have the columns that Proofherd reads.")


def clocks() -> Result:
    return unless(_clock_doubts(), "The database's clock, the heartbeats and the history agree with this machine's.")


def _clock_doubts() -> Iterator[str]:
    database, reading = connect().curio.database, _read()
    if abs(skew := database.skew()) > MOST_SKEW:
        yield f"The database's clock is {span(abs(skew))} off this machine's. Run NTP on both."
    if isinstance(database, curio.Postgres) and (zoneless := survey.zoneless_columns(database)):
        yield f"These have no time zone, and are taken for UTC: {named(zoneless)}. Upgrade Curio."
    heard = max((node.false_contact or node.last_contact for node in reading.workers), default=None)
    if heard is None:
        yield "No node is listed, so heartbeats cannot be checked. Check that CURIO_DB_URL names the live cluster."
    elif heard > reading.at + FUTURE_SLACK:
        yield f"A heartbeat is {span(heard - reading.at)} ahead, so the dead look alive. Set the database to UTC."
    elif heard < reading.at - curio.HEARTBEAT_FRESH:
        yield f"No node has been heard for {span(reading.at - heard)}. Start Curio, or check the database's time zone."
    if ahead := [attempt.address for attempt in _attempts() if attempt.end > reading.at + FUTURE_SLACK]:
        yield f"Proofs from {named(ahead)} are dated in the future, and count late. Run NTP there."


def tasks() -> Result:
    wanted, reading = set(current_policy().tasks), _read()
    queued = survey.task_names(connect().curio.database, reading.at - HOUR)
    seen = queued | {name for node in reading.workers for name in node.tasks or ()}
    if uncounted := (queued & set(curio.PROOF_TASKS)) - wanted:
        return Status.WARNING, f"It has {named(uncounted)} work, which is not demand. To rent for it, add it to tasks."
    if not seen & wanted:
        return Status.WARNING, (
            f"No node offers {named(wanted)}, and none was queued or run in the last hour. It has: "
            f"{named(seen) or 'nothing'}. If proofs are being made, they have a name that Proofherd does not know."
        )
    return Status.OK, f"It knows {named(seen & wanted)}."


def history() -> Result:
    return unless(_history_doubts(), f"It goes back {span(HISTORY_NEEDED)} or more, and recent errors are understood.")


def _history_doubts() -> Iterator[str]:
    outside = connect()
    database = outside.curio.database
    if isinstance(database, curio.Postgres) and not survey.history_is_indexed(database):
        yield "Each pass scans all of it. Add an index on harmony_task_history (work_end DESC)."
    if not survey.has_history_before(database, outside.clock.now() - HISTORY_NEEDED):
        yield f"It has no row from {span(HISTORY_NEEDED)} ago. If you prune it, keep that much, or proofs are missed."
    failures = [attempt for attempt in _attempts() if attempt.blame]
    if 2 * (unknown := sum(attempt.blame == curio.Blame.UNKNOWN for attempt in failures)) > len(failures):
        yield (
            f"{unknown} of the last hour's {len(failures)} failures have a text unknown to Proofherd, and blame "
            "no machine. Read them in Curio, and block bad machines yourself."
        )


def market() -> Result:
    policy = current_policy()
    if not _read().market.enabled:
        return Status.OK, "The proof market is off, so only your own sectors are demand."
    if "PSProve" not in policy.tasks:
        return Status.WARNING, "The proof market is on, but its work is not demand. Add PSProve to tasks."
    if not (policy.scout_hours or policy.min_instances):
        return Status.WARNING, "The proof market is on, but unseen with no worker. Set scout_hours or min_instances."
    return Status.OK, "The proof market is on. To see it, Proofherd rents a worker even with no demand in sight."


def newest_own() -> str:
    """The newest Curio of the cluster's own nodes; empty if none is listed."""
    rented = set(Instance.objects.exclude(offer_id=None).values_list("curio_address", flat=True))
    own = [node.version for node in _read().workers if node.address not in rented and node.tasks is not None]
    return versions.newest(own)


def older(who: str, version: str, newest: str) -> str:
    return (
        f"{who} has Curio {versions.newest([version])}, older than the cluster's {newest}. An older Curio may rewrite "
        "the base layer, which all your nodes load. Only the same version is safe: upgrade it."
    )


def version() -> Result:
    if not (newest := newest_own()):
        return Status.WARNING, (
            "None of your own nodes is listed, so nothing keeps a newer Curio from migrating the database. "
            "Start one, or check the version of our nodes' Curio yourself."
        )
    if (versions.release(newest) or ()) < FIRST_WITH_CUZK:
        return Status.WARNING, (
            f"Your nodes run Curio {newest} at most, and cuzk came with 1.28.1, so a Curio that has it would be "
            "refused. Upgrade the cluster first."
        )
    for instance in Instance.objects.ours().present().filter(layout=COLOCATED):
        if versions.is_older(theirs := instance.report.curio_version or "", newest):
            return Status.WARNING, older(f"The image {instance.image}", theirs, newest)
    return Status.OK, (
        f"Your newest node runs Curio {newest}. Give our nodes the same: a newer one migrates the database, and an "
        "older one may rewrite the base layer."
    )


def web() -> Result:
    status, text = _web()
    # A failure is shown in any layout, since CURIO_WEB_URL is used whenever it is set, and a wrong one can do harm.
    if status != Status.FAILED and COLOCATED not in layouts.in_use():
        return Status.OK, "Only the colocated layout needs it."
    return status, text


def _web() -> Result:
    fallback = "Workers are drained by their supervisors instead."
    if not (rpc := connect().web):
        return Status.OK, f"CURIO_WEB_URL is unset. {fallback}"
    try:
        theirs = rpc.addresses()
    except curio.CurioError as error:
        return Status.WARNING, f"{error}, which names a node with the layer gui, usually on port 4701. {fallback}"
    ours = {node.id: node.address for node in _read().workers}
    if clash := [id_ for id_ in ours.keys() & theirs.keys() if ours[id_] != theirs[id_]]:
        return Status.FAILED, (
            f"CURIO_WEB_URL and the database give node {named(clash)} different addresses, so a cordon would hit the "
            "wrong node. Point both at the same cluster."
        )
    if missing := ours.keys() - theirs.keys():
        return Status.WARNING, f"CURIO_WEB_URL does not list node {named(missing)}. Check that it is the same cluster."
    return Status.OK, f"It agrees with the database on {counted(len(ours), 'node')}. No cordon was tried."
