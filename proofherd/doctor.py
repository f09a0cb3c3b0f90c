"""Checks each setting and connection. It only reads: nothing is rented, and the model is not called."""

import ipaddress
import os
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from enum import StrEnum
from urllib.parse import urlsplit

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db import connection

import curio
import vast
from fleet import clock, outside, targets
from fleet.models import current_policy
from proofherd import broker, database
from proofherd.logs import scrub


class Status(StrEnum):
    OK = "ok"
    WARNING = "warning"
    FAILED = "failed"
    BAD_SETTING = "bad setting"  # Proofherd cannot start.
    SKIPPED = "skipped"


@dataclass(frozen=True)
class Finding:
    subject: str
    status: Status
    text: str  # What was found and, if it is wrong, how to mend it.


Verdict = tuple[Status, str]


def examine() -> list[Finding]:
    required, own = _run("Settings", _required), _run("Database", _database)
    return [
        required,
        own,
        _run("Broker", _broker),
        _run("Vast.ai", _vast, required, own),
        _run("Curio", _curio, required, own),
        _run("Policy", _policy, own),
        _run("Model", _model),
        _run("Public URL", _public_url),
        _run("Alerts", _alerts),
    ]


def _run(subject: str, check: Callable[[], Verdict], *needs: Finding) -> Finding:
    if unmet := [need.subject for need in needs if need.status != Status.OK]:
        return Finding(subject, Status.SKIPPED, f"Mend {' and '.join(unmet)} first.")
    try:
        status, text = check()
    except ImproperlyConfigured as error:
        status, text = Status.BAD_SETTING, str(error)
    return Finding(subject, status, " ".join(scrub(text, settings.SECRETS).split()))


def _required() -> Verdict:
    outside.require_settings()
    return Status.OK, f"The required ones are set. The home is {settings.HOME}."


def _database() -> Verdict:
    if problem := database.problem():
        return Status.BAD_SETTING, problem
    return Status.OK, f"{connection.display_name}, up to date."


def _broker() -> Verdict:
    if problem := broker.problem():
        return Status.FAILED, problem
    return Status.OK, "Redis answers." if settings.REDIS_URL else "Files in the home, as REDIS_URL is unset."


def _vast() -> Verdict:
    try:
        credit = outside.connect().vast.credit()
    except vast.AuthError as error:
        return Status.FAILED, f"{error} Make a key in Vast.ai's console, and set VAST_API_KEY to it."
    except vast.VastError as error:
        return Status.FAILED, f"{error} Check VAST_URL, and that this machine can reach it."
    if credit <= 0:
        return Status.FAILED, f"The key works, but the credit is ${credit:,.2f}. Add credit in Vast.ai's console."
    return Status.OK, f"The key works. The credit is ${credit:,.2f}."


def _curio() -> Verdict:
    now = clock.configured().now()
    try:
        reading = outside.connect().curio.read(now, tasks=curio.PROOF_TASKS, lookback=timedelta(hours=1))
    except curio.CurioError as error:
        return Status.FAILED, f"{str(error).rstrip('.')}. Check CURIO_DB_URL, and that this machine can reach it."
    return Status.OK, f"Its database can be read. Nodes listed: {len(reading.workers)}."


def _policy() -> Verdict:
    policy = current_policy()
    if not policy.image:
        return Status.FAILED, (
            "No image is set, so nothing can launch. Run `proofherd policy image=NAME:TAG` with a worker image of "
            "your cluster's own Curio version: a newer Curio migrates the cluster's database when it starts."
        )
    return Status.OK, f"mode={policy.mode}{', paused' if policy.paused else ''}, image={policy.image}."


def _model() -> Verdict:
    if not settings.MODEL:
        if settings.MODEL_KEY or settings.MODEL_URL:
            return Status.WARNING, "A key or address is set, but no model. Set PROOFHERD_MODEL to use them."
        return Status.OK, "PROOFHERD_MODEL is unset, so the rules decide alone."
    os.environ.update(LITELLM_LOCAL_MODEL_COST_MAP="True", LITELLM_MODE="PRODUCTION")  # Fetch nothing, load no .env.
    import litellm

    litellm.suppress_debug_info = True
    try:
        litellm.get_llm_provider(settings.MODEL, api_base=settings.MODEL_URL or None)
    except litellm.exceptions.BadRequestError:
        return Status.FAILED, (
            f"litellm knows no provider for {settings.MODEL}. "
            "Write PROOFHERD_MODEL as provider/name; for a local server, as openai/name with PROOFHERD_MODEL_URL."
        )
    if not (settings.MODEL_KEY or settings.MODEL_URL) and litellm.validate_environment(settings.MODEL)["missing_keys"]:
        return Status.FAILED, f"{settings.MODEL} needs a key. Set PROOFHERD_MODEL_KEY."
    return Status.OK, f"{settings.MODEL} is set. It was not called, so its key and name are untested."


def _public_url() -> Verdict:
    url = urlsplit(settings.PUBLIC_URL)
    mend = "Set PROOFHERD_PUBLIC_URL to an https address of this server that rented machines can reach."
    if not url.hostname:
        return Status.WARNING, f"It is unset, so workers cannot report here. {mend}"
    if _is_local(url.hostname):
        return Status.WARNING, f"{url.hostname} cannot be reached from the internet. {mend}"
    if url.scheme != "https":
        return Status.WARNING, f"Workers would send their tokens unencrypted. {mend}"
    return Status.OK, f"{settings.PUBLIC_URL}. It was not tried from outside."


def _alerts() -> Verdict:
    found = targets.configured()
    if not found:
        return Status.OK, "PROOFHERD_NOTIFY is unset, so alerts show only on the pages."
    if bad := [str(place) for place, target in enumerate(found, 1) if not target.service()]:
        return Status.FAILED, (
            f"Apprise cannot read URL {' and '.join(bad)} of {len(found)} in PROOFHERD_NOTIFY. "
            "Write each in Apprise's form, like tgram://BOT_TOKEN/CHAT_ID, or jsons://host/path for a webhook."
        )
    return Status.OK, f"They go to {', '.join(target.name for target in found)}. Only the URLs' form was checked."


def _is_local(host: str) -> bool:
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return host == "localhost"
