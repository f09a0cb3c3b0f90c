"""Checks Proofherd's own settings, database, broker and policy."""

from django.conf import settings
from django.db import connection

from agent.llm import provider
from fleet import clients
from fleet.models import current_policy
from fleet.operator import channels
from fleet.rules.policy import COLOCATED, DEDICATED
from proofherd.config import environment
from proofherd.db import database, sql_ascii
from proofherd.doctor.findings import Result, Status
from proofherd.serve import broker

IMAGE_NEEDS = {
    DEDICATED: "It must hold cuzk, cuzk-bench and Python.",
    COLOCATED: (
        "With `layout=dedicated`, which we advise, it needs only cuzk, cuzk-bench and Python, and a rental gets no "
        "secret. As it stands, it must also hold your cluster's own Curio version: a newer one migrates the database."
    ),
}


def required() -> Result:
    clients.require_settings()
    return Status.OK, f"The required ones are set. The home is {settings.HOME}."


def own_database() -> Result:
    if problem := database.problem():
        return Status.BAD_SETTING, problem
    return Status.OK, f"{connection.display_name}, up to date."


def own_postgres() -> Result:
    if connection.vendor == "sqlite":
        return Status.OK, "DATABASE_URL is unset, so the data is in the home."
    if "harmony_task" in _tables_in_any_schema():
        return Status.WARNING, (
            "DATABASE_URL is Curio's database, which every worker can change. Move Proofherd's data to one of "
            "its own, with backup and restore."
        )
    if (encoding := sql_ascii.encoding_of(connection)) != "UTF8":
        return Status.WARNING, (
            f"Its encoding is {encoding}, so some text may be refused. Move the data, with backup and restore, to a "
            "database made by `createdb -E UTF8 -T template0`."
        )
    return Status.OK, "It is UTF-8, and not Curio's."


def _tables_in_any_schema() -> set[str]:
    with connection.cursor() as cursor:
        cursor.execute("SELECT tablename FROM pg_tables")
        return {name for (name,) in cursor.fetchall()}


def variables() -> Result:
    if unknown := environment.unknown():
        return Status.WARNING, (
            f"Nothing reads {', '.join(unknown)}. Check the spelling. Limits are set with `proofherd policy`."
        )
    return Status.OK, "Each PROOFHERD_ variable is a known one."


def own_broker() -> Result:
    if problem := broker.problem():
        return Status.FAILED, problem
    return Status.OK, "Redis answers." if settings.REDIS_URL else "Files in the home, as REDIS_URL is unset."


def policy() -> Result:
    now = current_policy()
    if not now.image:
        return Status.FAILED, (
            f"No image is set, so nothing can launch. Run `proofherd policy image=NAME:TAG`. {IMAGE_NEEDS[now.layout]}"
        )
    return Status.OK, f"mode={now.mode}{', paused' if now.paused else ''}, layout={now.layout}, image={now.image}."


def model() -> Result:
    if not settings.MODEL:
        if settings.MODEL_KEY or settings.MODEL_URL:
            return Status.WARNING, "A key or address is set, but no model. Set PROOFHERD_MODEL to use them."
        return Status.OK, "PROOFHERD_MODEL is unset, so the rules decide alone."
    litellm = provider.litellm()
    try:
        litellm.get_llm_provider(settings.MODEL, api_base=settings.MODEL_URL or None)
    except litellm.exceptions.BadRequestError:
        return Status.FAILED, (
            f"litellm knows no provider for {settings.MODEL}. "
            "Write PROOFHERD_MODEL as provider/name; for a local server, as openai/name with PROOFHERD_MODEL_URL."
        )
    given = settings.MODEL_KEY or settings.MODEL_URL
    if unset := [] if given else litellm.validate_environment(settings.MODEL)["missing_keys"]:
        if any(name.endswith("_API_KEY") for name in unset):
            return Status.FAILED, f"{settings.MODEL} needs a key. Set PROOFHERD_MODEL_KEY."
        # A local server has a default address, and a cloud's role needs no key.
        return Status.WARNING, f"{settings.MODEL} may need {', '.join(unset)}, or PROOFHERD_MODEL_URL."
    return Status.OK, f"{settings.MODEL} is set."


def alerts() -> Result:
    found = channels.configured()
    if not found:
        return Status.OK, "PROOFHERD_NOTIFY is unset, so alerts show only on the pages."
    if bad := [str(place) for place, target in enumerate(found, 1) if not target.service()]:
        return Status.FAILED, (
            f"Apprise cannot read URL {' and '.join(bad)} of {len(found)} in PROOFHERD_NOTIFY. "
            "Write each in Apprise's form, like tgram://BOT_TOKEN/CHAT_ID, or jsons://host/path for a webhook."
        )
    return Status.OK, f"They go to {', '.join(target.name for target in found)}. Only the URLs' form was checked."
