"""Checks that this host can run the dedicated layout's nodes."""

from contextlib import suppress
from pathlib import Path

from curio import CurioError
from fleet.models import current_policy
from fleet.nodes import host
from fleet.nodes.curio_node import node_env
from fleet.rules import versions
from fleet.rules.words import counted
from proofherd.config.parsing import NODE_PREFIX
from proofherd.doctor import cluster, layouts
from proofherd.doctor.findings import Result, Status, named, unless
from worker.catalogue import GIB

CACHE, DEFAULT_CACHE = "FIL_PROOFS_PARAMETER_CACHE", "/var/tmp/filecoin-proof-parameters"
ALL_GIB = 134
# Curio's figure is rounded. The smallest of its three large files has 33 GiB, so a missing one still shows.
ENOUGH_GIB = 125


def programs() -> Result:
    version, problem = host.check()
    if problem:
        mend = "Install the cluster's own version of curio, and OpenSSH's client, or run `proofherd nodes` elsewhere."
        return Status.FAILED, f"This host can start no node: {problem}. {mend}"
    theirs = ""
    with suppress(CurioError):
        theirs = cluster.newest_own()
    if refusal := versions.refusal(version, theirs):
        status = Status.WARNING if current_policy().allow_newer_curio else Status.FAILED
        return status, f"This host {refusal}. Install the cluster's own version."
    if versions.is_older(version, theirs):
        return Status.WARNING, cluster.older("This host", version, theirs)
    return Status.OK, f"This host has ssh, and Curio {version}{', like the cluster' * bool(theirs)}."


def nodes() -> Result:
    if not (hosts := layouts.live_hosts()):
        return Status.FAILED, (
            "No `proofherd nodes` is alive, so nothing is rented. Run it, or `proofherd serve`, on a cluster host "
            "that has curio and ssh."
        )
    room, most = sum(each.capacity for each in hosts if not each.problem), current_policy().max_instances
    found = f"It runs on {named(each.name for each in hosts)}, with room for {counted(room, 'node')}."
    if others := layouts.other_hosts():
        found += f" Run `proofherd doctor` on {named(others)} too."
    doubts = [f"{each.name} can start no node: {each.problem}." for each in hosts if each.problem]
    if room < most and not doubts:
        doubts.append(
            f"max_instances is {most}. A node needs {host.NODE_BYTES // GIB} GiB of free memory, and a place under "
            "PROOFHERD_MAX_NODES. Make room, add a host, or lower max_instances."
        )
    if not room:
        return Status.FAILED, " ".join([found, *doubts])
    return unless([found, *doubts] if doubts else [], found)


def parameters() -> Result:
    folder = Path(node_env().get(CACHE) or DEFAULT_CACHE)
    held = 0.0
    with suppress(OSError):
        held = sum(path.stat().st_size for path in folder.glob("*.params")) / GIB
    if held < ENOUGH_GIB:
        return Status.WARNING, (
            f"{folder} holds {held:.0f} of the {ALL_GIB} GiB of proof parameters. The first node would fetch the rest "
            f"while its rental bills. Run `curio fetch-params 32GiB`, or set {NODE_PREFIX}{CACHE} to where they are."
        )
    return Status.OK, f"{folder} holds {held:.0f} GiB of them. Their digests were not checked."
