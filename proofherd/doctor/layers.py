"""Checks what the layers of our nodes turn on."""

from curio import CurioError, layers
from fleet.clients import connect
from fleet.models import current_policy
from fleet.rules.cluster import CUZK_ADDRESSES
from fleet.rules.policy import DEDICATED
from fleet.sync.cluster_watch import layer_titles
from proofherd.doctor import scripts
from proofherd.doctor.findings import Result, Status, named, unless

APPLY = "Apply the printed layer"


def stacked() -> Result:
    outside, policy = connect(), current_policy()
    titles, dedicated = layer_titles(policy.layout), policy.layout == DEDICATED
    unfit = Status.FAILED if dedicated else Status.WARNING  # A colocated image may name layers of its own.
    stack = ", ".join(["base", *titles])
    try:
        found = layers.read(outside.curio.database, titles)
    except CurioError as error:
        return Status.WARNING, f"{error}. Check yourself that {stack} enable proofs and cuzk, and no PoSt."
    if found.missing:
        setting = f"{scripts.PREFIXES[policy.layout]}CURIO_LAYERS"
        return unfit, f"Curio has no layer {named(found.missing)}. {APPLY}, or set {setting}."
    flaws, address = [], scripts.cuzk_address(policy.layout)
    if found.post:
        flaws.append(f"A rental would take PoSt, and can miss its deadline. Turn {named(found.post)} off.")
    if not set(found.tasks) & set(policy.tasks):
        flaws.append(f"A worker would take no proof of the policy's tasks ({named(policy.tasks)}).")
    if found.cuzk not in (CUZK_ADDRESSES if dedicated else (address, address.replace("127.0.0.1", "localhost"))):
        flaws.append(f'A worker would not use its cuzk, which needs [Cuzk] Address = "{address}".')
    if flaws:
        return unfit, " ".join([*flaws, f"{APPLY}."])
    waiting, doubts = outside.curio.backlog(outside.clock.now(), policy.tasks), []
    if left_out := sorted(waiting.keys() - set(found.tasks)):
        work = " and ".join(f"{waiting[task]} {task}" for task in left_out)
        share = "none" if len(left_out) == len(waiting) else "only some"
        doubts.append(
            f"{stack} enable {share} of the waiting work, so nothing is rented for {work}. {APPLY}, or take that out "
            "of the policy's tasks."
        )
    switches = named(layers.SWITCHES[task] for task in found.tasks)
    return unless(doubts, f"{stack} give a worker {switches} and cuzk, and no PoSt.")
