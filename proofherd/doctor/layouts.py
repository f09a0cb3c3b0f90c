"""Which layouts the checks must serve, and whether the dedicated layout's nodes run on this host."""

from contextlib import suppress

from django.conf import settings

from fleet import clock
from fleet.models import Instance, NodeHost, current_policy
from fleet.rules.state import HostState


def in_use() -> set[str]:
    """The layouts in use. There are two while a fleet moves from one to the other."""
    return {current_policy().layout, *Instance.objects.ours().present().values_list("layout", flat=True)}


def live_hosts() -> list[HostState]:
    return [view for host in NodeHost.objects.order_by("name") if (view := host.view(clock.now())).alive]


def other_hosts() -> list[str]:
    """The live hosts other than this one. `host.name()` is avoided, since it would write a name to a new home."""
    ours = ""
    with suppress(OSError):
        ours = (settings.HOME / "nodes" / "host").read_text().strip()[:100]
    return [host.name for host in live_hosts() if host.name != ours]


def elsewhere() -> str:
    """What to say in place of a check of this host, if `nodes` runs only on others."""
    others = other_hosts()
    if not others or len(others) < len(live_hosts()):
        return ""
    return f"`proofherd nodes` runs on {', '.join(others)}, so run `proofherd doctor` there."
