"""Checks each setting, connection and assumption (docs/assumptions.md). It only reads, and calls no model."""

from collections.abc import Callable

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured

from curio import CurioError
from fleet.scrub import scrub
from proofherd.doctor import account, cluster, install, reach, worker
from proofherd.doctor.findings import Finding, Result, Status
from proofherd.doctor.offers import Sample
from vast import VastError

__all__ = ["Finding", "Status", "examine"]

Check = tuple[str, Callable[[], Result], tuple[str, ...]]  # subject, check, the subjects that it needs
READY = ("Settings", "Database")


def checks() -> list[Check]:
    sample = Sample()
    return [
        ("Settings", install.required, ()),
        ("Variables", install.variables, ()),
        ("Database", install.own_database, ()),
        ("Storage", install.own_postgres, ("Database",)),
        ("Broker", install.own_broker, ()),
        ("Policy", install.policy, ("Database",)),
        ("Model", install.model, ()),
        ("Alerts", install.alerts, ()),
        ("Public URL", reach.public_url, ()),
        ("Reports", reach.reports, READY),
        ("Worker env", worker.environment, ()),
        ("Vast.ai", account.key, READY),
        ("Listing", account.listing, ("Vast.ai",)),
        ("Credit", account.credit, ("Vast.ai",)),
        ("Charges", account.charges, ("Vast.ai",)),
        ("Search", sample.search, ("Vast.ai",)),
        ("Offers", sample.offers, ("Search",)),
        ("Prices", sample.prices, ("Search",)),
        ("Filter", sample.filter, ("Search",)),
        ("Look-up", sample.look_up, ("Search",)),
        ("Row cap", sample.row_cap, ("Search",)),
        ("Curio", cluster.readable, READY),
        ("Tables", cluster.tables, ("Curio",)),
        ("Login", cluster.login, ("Curio",)),
        ("Clocks", cluster.clocks, ("Curio",)),
        ("Tasks", cluster.tasks, ("Curio",)),
        ("History", cluster.history, ("Curio",)),
        ("Market", cluster.market, ("Curio",)),
        ("Version", cluster.version, ("Curio",)),
        ("Layers", worker.layers, ("Curio",)),
        ("Web RPC", cluster.web, ("Curio",)),
    ]


def examine() -> list[Finding]:
    findings: list[Finding] = []
    blockers: dict[str, set[str]] = {}  # by subject: what must be mended before the checks that need it
    for subject, check, needs in checks():
        unmet = {blocker for need in needs for blocker in blockers[need]}
        status, text = (Status.SKIPPED, f"Mend {' and '.join(sorted(unmet))} first.") if unmet else _run(check)
        blockers[subject] = unmet or (set() if status == Status.OK else {subject})
        findings.append(Finding(subject, status, _shown(text)))
    return findings


def _run(check: Callable[[], Result]) -> Result:
    try:
        return check()
    except ImproperlyConfigured as error:
        return Status.BAD_SETTING, str(error)
    except (VastError, CurioError) as error:  # The checks that the fleet cannot do without catch their own.
        return Status.WARNING, f"It could not be checked. {str(error).rstrip('.')}. Run doctor again."


def _shown(text: str) -> str:
    """One line with no secret, and nothing of an outside system's that a terminal would obey."""
    return " ".join("".join(c if c.isprintable() else " " for c in scrub(text, settings.SECRETS)).split())
