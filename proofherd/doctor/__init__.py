"""Checks each setting and assumption (docs/assumptions.md). It only reads, but for one small call to the model."""

from collections.abc import Callable
from contextlib import suppress

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured

from curio import CurioError
from fleet.models import current_policy
from fleet.rules.policy import COLOCATED, DEDICATED, Policy
from fleet.scrub import scrub
from proofherd.doctor import (
    account,
    cluster,
    install,
    layers,
    layouts,
    logins,
    model,
    node_host,
    paths,
    reach,
    scripts,
    services,
    worker,
)
from proofherd.doctor.findings import Finding, Result, Status
from proofherd.doctor.offers import Sample
from vast import VastError

__all__ = ["Finding", "Status", "examine"]

# the subject, its check, and the subjects that must pass first
Check = tuple[str, Callable[[], Result], tuple[str, ...]]
READY = ("Settings", "Database")
OF_THIS_HOST = ("Programs", "Parameters", "Node login", "Cassandra", "Lotus")
ONLY_FOR = {
    **dict.fromkeys(("Public URL", "Reports", "Worker env"), COLOCATED),
    **dict.fromkeys(("Nodes", *OF_THIS_HOST), DEDICATED),
}
SCRIPTS = {
    "Worker env": scripts.writer,
    "Login": scripts.reader,
    "Layers": scripts.layer,
    "Node login": scripts.writer,
}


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
        ("Tool call", model.tool_call, ("Model",)),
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
        ("Login", logins.reader, ("Curio",)),
        ("Clocks", cluster.clocks, ("Curio",)),
        ("Tasks", cluster.tasks, ("Curio",)),
        ("History", cluster.history, ("Curio",)),
        ("Market", cluster.market, ("Curio",)),
        ("Version", cluster.version, ("Curio",)),
        ("Layers", layers.stacked, ("Curio",)),
        ("Web RPC", cluster.web, ("Curio",)),
        ("Paths", paths.reachable, ("Curio",)),
        ("Nodes", node_host.nodes, ("Database",)),
        ("Programs", node_host.programs, READY),
        ("Parameters", node_host.parameters, ("Database",)),
        ("Node login", logins.node, READY),
        ("Cassandra", services.cassandra, READY),
        ("Lotus", services.lotus, READY),
    ]


def examine() -> list[Finding]:
    findings: list[Finding] = []
    blockers: dict[str, set[str]] = {}  # by subject: what must be mended before the checks that need it
    policy, in_use, away = Policy(), {COLOCATED}, ""  # These defaults serve until our database is known to be readable.
    for subject, check, needs in checks():
        unmet = {blocker for need in needs for blocker in blockers[need]}
        if (layout := ONLY_FOR.get(subject)) and layout not in in_use:
            status, text, unmet = Status.OK, f"Only the {layout} layout needs it.", set()
        elif away and subject in OF_THIS_HOST:
            status, text, unmet = Status.SKIPPED, away, set()
        else:
            status, text = (Status.SKIPPED, f"Mend {' and '.join(sorted(unmet))} first.") if unmet else _run(check)
        blockers[subject] = unmet or (set() if status == Status.OK else {subject})
        if subject == "Database" and status == Status.OK:
            with suppress(ImproperlyConfigured):  # The Policy check reports the error.
                policy, in_use, away = current_policy(), layouts.in_use(), layouts.elsewhere()
        # A skipped check gets its script too: Curio cannot be read until its login has been made.
        wanted = subject in SCRIPTS and (unmet or status in (Status.WARNING, Status.FAILED))
        script = SCRIPTS[subject](policy.model_copy(update={"layout": layout or policy.layout})) if wanted else ""
        findings.append(Finding(subject, status, _shown(text), script))
    return findings


def _run(check: Callable[[], Result]) -> Result:
    try:
        return check()
    except ImproperlyConfigured as error:
        return Status.BAD_SETTING, str(error)
    except (VastError, CurioError) as error:  # Essential checks catch these errors themselves, and fail.
        return Status.WARNING, f"It could not be checked. {str(error).rstrip('.')}. Run doctor again."


def _shown(text: str) -> str:
    """The text as one line, with no secret and no control character that a terminal would obey."""
    return " ".join("".join(c if c.isprintable() else " " for c in scrub(text, settings.SECRETS)).split())
