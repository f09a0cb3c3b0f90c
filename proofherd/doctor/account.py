"""Checks the Vast.ai key's scopes, and what the account's listing and bills look like."""

import math
from collections.abc import Iterator
from datetime import timedelta

import vast
from fleet.clients import connect
from fleet.rules.words import counted
from proofherd.doctor.findings import Result, Status, named, unless
from vast.client import PAGE_ROWS

SCOPES = "misc, instance_read, instance_write, user_read and billing_read"
NEVER_ISSUED = 2_000_000_000  # an instance id
MOST_DOWNLOADED_GB = 100_000
BILLS = timedelta(days=30)
ROUNDING = 0.01  # dollars


def key() -> Result:
    try:
        found = connect().vast.instances()
    except vast.AuthError as error:
        return Status.FAILED, f"{error} Make a key with the scopes {SCOPES}, and set VAST_API_KEY to it."
    except vast.VastError as error:
        return Status.FAILED, f"{error} Check VAST_URL, and that this machine can reach it."
    return (
        Status.OK,
        f"The key works: {counted(len(found), 'instance')}. Only a rental can try instance_write.",
    )


def listing() -> Result:
    client = connect().vast
    found = client.instances()
    tried = "Its total, paging and rows are" if len(found) > 1 else "Paging needs two instances to try. The rest is"
    return unless([*_paging(client, found), *_rows(found), *_absence(client)], f"{tried} as expected.")


def _paging(client: vast.Client, found: list[vast.Instance]) -> Iterator[str]:
    risk = f"Keep the account under {PAGE_ROWS} instances, which is one page, until this passes."
    if (total := client.count_instances()) != len(found):
        stated = "no total" if total is None else f"a total of {total}"
        yield f"The listing states {stated} for {len(found)} instances, so a partial one may pass for whole. {risk}"
    if 1 < len(found) <= PAGE_ROWS:  # A longer listing has been paged already.
        try:
            paged = client.instances(page_rows=math.ceil(len(found) / 2))
        except vast.VastError as error:
            yield f"Read in two pages, the listing fails. {error} {risk}"
        else:
            if {row.id for row in paged} != {row.id for row in found}:
                yield f"Read in two pages, the listing names other instances. {risk}"


def _rows(found: list[vast.Instance]) -> Iterator[str]:
    lacking = {
        name
        for row in found
        for name, value in {"machine_id": row.machine_id, "dph_total": row.dph, "intended_status": row.intended}.items()
        if row.status and not value
    }
    if lacking:
        yield f"Instances lack {named(lacking)}, so a wrong price or a stop may go unseen. Watch Vast.ai's console."
    if any((row.downloaded_gb or 0) > MOST_DOWNLOADED_GB for row in found):
        yield "inet_down_billed is not in kB, so the ledger would overstate bandwidth. Compare it with Vast.ai's bill."


def _absence(client: vast.Client) -> Iterator[str]:
    try:
        if client.show(NEVER_ISSUED) is None:
            return
        cause = "It sends a row."
    except vast.VastError as error:
        cause = str(error)
    yield (
        f"Vast.ai does not say plainly that an unknown instance is absent. {cause} "
        "A destroy is then confirmed only by a later listing: check the first in Vast.ai's console."
    )


def credit() -> Result:
    try:
        left = connect().vast.credit()
    except vast.VastError as error:
        return Status.WARNING, f"{error} Nothing will warn you before it runs out. Give the key the scope user_read."
    if left <= 0:
        return Status.FAILED, f"The credit is ${left:,.2f}. Add credit in Vast.ai's console."
    return Status.OK, f"${left:,.2f}. Vast.ai's console should show the same."


def charges() -> Result:
    outside = connect()
    now = outside.clock.now()
    try:
        found, paid = outside.vast.charges(now - BILLS, now), outside.vast.top_ups(now - BILLS, now)
    except vast.VastError as error:
        return Status.WARNING, f"{error} The ledger will hold only estimates. Give the key the scope billing_read."
    if odd := [row.instance_id for row in found if abs(row.amount - row.gpu - row.disk - row.bandwidth) > ROUNDING]:
        return Status.WARNING, (
            f"GPU, disk and bandwidth do not add up to the charge for instance {named(odd)}. "
            "The ledger may keep its estimates for such rows: compare it with Vast.ai's bill."
        )
    return Status.OK, f"In {BILLS.days} days: {counted(len(found), 'charge')} and {counted(len(paid), 'top-up')}."
