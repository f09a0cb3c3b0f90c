"""What an operator should be told of the cluster's set-up."""

from collections.abc import Iterator, Mapping, Sequence

from curio import storage
from curio.layers import SWITCHES
from fleet.rules.cluster import CUZK_ADDRESSES, SECTOR_TASKS, Cluster
from fleet.rules.concerns import Concern, Severity
from fleet.rules.policy import DEDICATED, Policy
from fleet.rules.words import counted

NAMED = 3


def of(
    cluster: Cluster,
    policy: Policy,
    stuck: Mapping[str, int],
    left_out: Mapping[str, int],
    titles: Sequence[str],
    unwatched: bool,
) -> Iterator[Concern]:
    """`left_out` is the waiting work that the layers called `titles` do not enable."""
    yield from _storage(cluster, policy, unwatched)
    yield from _layers(cluster, policy, left_out, ", ".join(titles))
    if stuck:
        kinds = " and ".join(f"{count} at {task}" for task, count in sorted(stuck.items()))
        text = (
            f"{counted(sum(stuck.values()), 'sector')} used up all attempts ({kinds}). Curio never tries such a sector "
            "again, so it is not demand. Mend the cause, which its task's history shows. Then restart them in Curio's "
            "web UI: Resume on a sector's page, or Restart All on the pipeline's."
        )
        yield Concern("stuck_sectors", Severity.WARNING, text)


def _storage(cluster: Cluster, policy: Policy, unwatched: bool) -> Iterator[Concern]:
    held = f"The rentals are stopped after hold_hours ({policy.hold_hours:g})."
    if urls := cluster.dead_urls:
        since = cluster.dead_since and f"{cluster.dead_since.astimezone(policy.zone):%d %b %H:%M %Z}"
        text = (
            f"Our nodes cannot reach {counted(len(urls), 'storage URL')} ({', '.join(urls[:NAMED])}), failing since "
            f"{since}. After about two hours their {storage.TASK} would delete that "
            "storage from the cluster's index, so they are cordoned, and none is started until it is seen alive. That "
            f"takes one run on a node of your own that reaches it and has a sealing or proving task. {held}"
        )
        yield Concern("storage", Severity.CRITICAL, text)
    elif unwatched:
        text = (
            f"Curio's table {storage.TABLE} cannot be read, so nothing would stop our nodes from deleting storage that "
            "they cannot reach from the cluster's index. Grant SELECT on it."
        )
        yield Concern("storage_unwatched", Severity.CRITICAL, text)
    if any(SECTOR_TASKS & set(cluster.enabled(layout)) for layout in cluster.cut_off):
        text = (
            "Own sectors fail on our nodes, which cannot get the vanilla proof from the storage nodes. Each failure "
            "uses up an attempt, so our nodes that take such work are cordoned, and none is started. Turn "
            f"{' and '.join(sorted(SWITCHES[task] for task in SECTOR_TASKS))} off in their layers, and they go on with "
            f"market work. Or let them reach the storage, and run `proofherd resume`. {held}"
        )
        yield Concern("no_storage", Severity.CRITICAL, text)


def _layers(cluster: Cluster, policy: Policy, left_out: Mapping[str, int], titles: str) -> Iterator[Concern]:
    if left_out:
        waiting = " and ".join(f"{count} {task}" for task, count in sorted(left_out.items()))
        text = (
            f"Work waits ({waiting}) that our workers' layers ({titles}) do not enable, so it is not demand. Set "
            f"{' and '.join(SWITCHES[task] for task in sorted(left_out))} there, or take it out of the policy's tasks."
        )
        yield Concern("layers", Severity.WARNING, text)
    if policy.layout != DEDICATED or not (layers := cluster.layers.get(DEDICATED)):
        return
    mend = "`proofherd doctor` prints the layer to apply."
    if layers.post:
        text = f"Our nodes' layers ({titles}) set {' and '.join(layers.post)}, so no node is started or rented. {mend}"
        yield Concern("node_layer", Severity.CRITICAL, text)
    elif layers.cuzk not in CUZK_ADDRESSES:
        flaw = "are not in Curio" if layers.missing else "do not send their proofs to the rental's cuzk"
        text = f"Our nodes' layers ({titles}) {flaw}, so no node is started or rented. {mend}"
        yield Concern("node_layer", Severity.CRITICAL, text)
