"""Checks whose instances Vast.ai lists. Another account's key gets no error, only a list that lacks all of ours."""

import logging
from collections.abc import Collection, Sequence

import vast
from fleet.clients import Outside
from fleet.models import Instance, Status, locked
from fleet.operator import logs

logger = logging.getLogger(__name__)


def vouch_for(outside: Outside, listing: Sequence[vast.Instance], expected: Collection[int | None]) -> None:
    """Raises VastError unless the listing is our own account's."""
    known, lacks_all = Status.get().account_id, bool(expected) and not any(row.id in expected for row in listing)
    try:
        found = outside.vast.account_id()
    except vast.VastError as error:
        # The key may lack the scope to read its account. Any instance of ours in the listing proves the account too.
        if known and (lacks_all or not (expected or isinstance(error, vast.AuthError))):
            raise
        logger.info("%s", error)
        Status.set(other_account_id=None)
        return
    if known and found != known:
        Status.set(other_account_id=found)
        raise vast.VastError(f"VAST_API_KEY is a key of account {found}, and this fleet is on account {known}")
    if not known and lacks_all:  # No account is on record yet just after an upgrade.
        Status.set(other_account_id=found)
        raise vast.VastError(f"VAST_API_KEY is a key of account {found}, which has none of this fleet's instances")
    Status.set(account_id=found, other_account_id=None)


def has_changed(outside: Outside) -> bool:
    """Whether the key is now another account's. A restart can swap keys between a listing and an action."""
    try:
        return Status.get().account_id not in (None, outside.vast.account_id())
    except vast.VastError:
        return False  # The last listing's check is then the best evidence that we have.


def left_behind() -> list[Instance]:
    """The instances that a move to another account would lose sight of."""
    return list(Instance.objects.ours().present())


def move(outside: Outside, author: str) -> int:
    """Make the key's account the fleet's, and return its id. Raises VastError."""
    found = outside.vast.account_id()
    with locked() as status:
        if found != status.account_id:
            text = f"{author} moved the fleet from Vast.ai account {status.account_id} to {found}."
            logs.append(None, "manager", text, outside.clock.now())
            status.credit = status.credit_at = status.reconciled_at = status.monitored_at = None
        status.account_id, status.other_account_id = found, None
        status.save()
    return found
