"""Starting Curio applies its migrations to the shared database, so a rental must not be ahead of the cluster."""

import re
from collections.abc import Iterable

# Nodes before v1.28.1 publish no version, so this is the newest that they can be.
BEFORE_VERSIONS = "1.28.0"
RELEASE = re.compile(r"(?<![\d.])(\d{1,4})\.(\d{1,4})\.(\d{1,4})")


def release(version: str) -> tuple[int, ...] | None:
    found = RELEASE.search(version[:100])
    return tuple(map(int, found.groups())) if found else None


def newest(own_versions: Iterable[str]) -> str:
    """The newest release among the versions of the cluster's own nodes, or "" if there are none."""
    releases = [release(version) or release(BEFORE_VERSIONS) or () for version in own_versions]
    return ".".join(map(str, max(releases, default=())))


def is_older(version: str, than: str) -> bool:
    ours, theirs = release(version), release(than)
    return bool(ours and theirs and ours < theirs)


def refusal(version: str, allowed: str) -> str:
    """Why a worker with this Curio may not start it; empty if it may."""
    ours, limit = release(version), release(allowed)
    if not limit or (ours and ours <= limit):
        return ""
    found = f"Curio {'.'.join(map(str, ours))}, newer than" if ours else "a Curio of unknown version, unlike"
    return f"has {found} the cluster's own nodes ({allowed}), and starting it could migrate their database"
