"""An operator halts or resumes the fleet, or moves it to another account, and is told what that means."""

import logging
from dataclasses import dataclass, replace
from datetime import datetime
from typing import NoReturn

import curio
from fleet import clients, snapshot
from fleet.clients import Outside
from fleet.gate import halts, previews
from fleet.models import Halt, Status
from fleet.operator import typed_times
from fleet.rules.lifecycle import Phase
from fleet.rules.words import counted
from fleet.sync import account, cluster_watch, curio_reading

logger = logging.getLogger(__name__)

DEADLINE_BOUND = "WindowPoSt or a message being sent"


@dataclass(frozen=True, slots=True)
class Move:
    account_id: int | None  # the fleet's
    key_account_id: int
    left_behind: list[int]
    message: str


class _NoCurio(curio.Reader):
    def read(self, *args: object, **options: object) -> NoReturn:
        raise curio.CurioError("CURIO_DB_URL is not set")


def connect() -> Outside:
    """These orders need only Vast.ai's key."""
    outside = clients.connect_without_curio()
    return replace(outside, curio=_NoCurio(outside.curio.database)) if clients.missing() else outside


def moment(text: str, now: datetime) -> datetime | None:
    """When a halt is to end. It is read in time_zone unless it names another. Raises Invalid."""
    return typed_times.moment(text, now, halts.zone()) if text.strip() else None


def warning(outside: Outside, *, at_once: bool = False, destroy: bool = False) -> list[str]:
    """What a halt would do, and which work it would wait for or cut off. It reads Curio afresh."""
    try:
        curio_reading.read(outside)
        blind = Status.get().blind_since is not None
    except Exception:  # Nothing may keep an operator from halting.
        logger.exception("Curio could not be read before the halt.")
        blind = True
    found = halts.standing(outside.clock.now())
    if destroy:
        told = [f"A halt destroys {counted(len(found.billing + found.stopped), 'instance')}. That cannot be undone."]
    else:
        told = [
            f"A halt stops {counted(len(found.billing), 'instance')}, pinned or not, and saves ${found.gpu_dph:.2f}/h. "
            f"The disks are kept, at ${found.disk_dph:.2f}/h."
        ]
    work = "; ".join(map(found.work_of, found.protected))
    if not found.billing:
        return told
    if blind:
        told.append(f"Curio cannot be read, so there is no drain, and we cannot tell if it cuts off {DEADLINE_BOUND}.")
        return [*told, f"When last read, it showed {work}."] if work else told
    if not work:
        return [*told, f"Curio shows no {DEADLINE_BOUND} on them."]
    if at_once:
        return [*told, f"It cuts off {DEADLINE_BOUND}: {work}."]
    return [*told, f"It waits for {DEADLINE_BOUND}: {work}. Halting with now would cut that off."]


def prospect(now: datetime) -> str:
    """What the plan does once the halt has ended."""
    state = snapshot.load(now)
    stopping = {
        each.key: each.life.cause for each in state.instances if each.phase == Phase.STOPPING and each.life.cause
    }
    return previews.growth(replace(previews.once_stopped(state, stopping), halt=None))


def resume(outside: Outside, author: str, *, preview: bool = False) -> str:
    now = outside.clock.now()
    if not (Halt.current(now) if preview else halts.resume(outside, author)):
        if Status.get().cluster.cut_off:
            if not preview:
                cluster_watch.let_sectors_in(now)
            return f"Our nodes {'would' if preview else 'may'} take own sectors again."
        return "The fleet is not halted."
    return prospect(now) if preview else f"The halt has ended. {prospect(now)}"


def move(outside: Outside, author: str, *, preview: bool = False) -> Move:
    """Make the key's account the fleet's. Raises VastError."""
    ours, found = Status.get().account_id, outside.vast.account_id()
    if ours == found:
        return Move(ours, found, [], f"The fleet is on Vast.ai account {found}, and so is the key.")
    # With no account on record, what the key lists is already the key's.
    listed = set() if ours else {row.id for row in outside.vast.instances()}
    lost = [each for each in account.left_behind() if each.vast_id not in listed]
    if preview:
        text = f"The fleet is on Vast.ai account {ours or '(none recorded)'}, and the key is of account {found}."
    else:
        text = f"The fleet is now on Vast.ai account {account.move(outside, author)}."
    if lost:
        text += (
            f" {'A move loses' if preview else 'It has lost'} sight of {previews.named(lost)}, at up to "
            f"${sum(each.dph for each in lost):.2f}/h. They bill until you destroy them in Vast.ai's console."
        )
    return Move(ours if preview else found, found, [each.vast_id for each in lost if each.vast_id], text)
