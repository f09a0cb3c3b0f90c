"""Upgrade steps that no migration can take, since a migration cannot tell an old home from one that is being made."""

from typing import Any

FIRST_FILTER = "disk_space>=250 dph<=0.9 gpu_ram>12.5 cpu_ram>=240 cpu_cores>25 inet_down>100 cuda_vers>=13.0"


def keep_first_filter(*, plan: list[Any], apps: Any, using: str, **_: Any) -> None:
    """A home of release 0.1.0 that never set its policy has that release's default filter, and keeps it."""
    due = {migration.name for migration, backwards in plan if migration.app_label == "fleet" and not backwards}
    if "0002_whole_price" not in due or "0001_initial" in due:
        return
    versions = apps.get_model("fleet", "PolicyVersion").objects.using(using)
    if not versions.exists():
        values = {"offer_filter": FIRST_FILTER}
        versions.create(values=values, changes=f"offer_filter={FIRST_FILTER}", author="upgrade from 0.1.0")
