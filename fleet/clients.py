"""The clock and both clients, which entry points make once and pass down."""

from dataclasses import dataclass, replace
from functools import cache

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.utils.module_loading import import_string
from pydantic import TypeAdapter

import curio
import vast
from curio.public_price import PublicPrice
from curio.web import Web
from fleet import clock
from fleet.models import Status
from vast import Clock

_USAGE: TypeAdapter[vast.Usage | None] = TypeAdapter(vast.Usage | None)
NO_CURIO = "postgresql://unset.invalid/curio"  # A reader connects only when it is first used.


@dataclass(frozen=True, slots=True)
class Outside:
    vast: vast.Client
    curio: curio.Reader
    clock: Clock
    web: Web | None = None  # Without Curio's web RPC, supervisors drain their own workers.
    market: PublicPrice | None = None


class StoredUsage:
    """The search quota belongs to the account, so all processes count their searches in the database."""

    def load(self) -> vast.Usage | None:
        return _USAGE.validate_python(Status.get().search_usage)

    def save(self, usage: vast.Usage, /) -> None:
        Status.set(search_usage=_USAGE.dump_python(usage, mode="json"))


def connect() -> Outside:
    outside: Outside = import_string(settings.CONNECT)()
    return outside


def connect_without_curio() -> Outside:
    """For a caller that only searches Vast.ai, and so needs only its key."""
    if "VAST_API_KEY" in (unset := missing()):
        raise ImproperlyConfigured(unset["VAST_API_KEY"])
    return _clients(settings.VAST_API_KEY, settings.VAST_URL, NO_CURIO, "", settings.CLOCK) if unset else connect()


def missing() -> dict[str, str]:
    """The required settings that are unset, each with how to mend it. A simulator needs none."""
    unset = {}
    if not settings.VAST_API_KEY:
        unset["VAST_API_KEY"] = "make a key on Vast.ai's account page."
    if not settings.CURIO_DSN:
        unset["CURIO_DB_URL"] = (
            "give Curio's database, like postgresql://LOGIN@host:5433/db, where LOGIN is user:password."
        )
    real = import_string(settings.CONNECT) is from_settings
    return {name: f"{name} is not set: {mend}" for name, mend in unset.items() if real}


def require_settings() -> None:
    if unset := missing():
        raise ImproperlyConfigured(" ".join(unset.values()))


def from_settings() -> Outside:
    require_settings()
    outside = _clients(
        settings.VAST_API_KEY, settings.VAST_URL, settings.CURIO_DSN or "", settings.CURIO_WEB_URL, settings.CLOCK
    )
    return replace(outside, market=PublicPrice(settings.MARKET_URL)) if settings.MARKET_URL else outside


@cache  # Each process keeps its clients, so that their pacing and connections outlast a pass.
def _clients(key: str, url: str, dsn: str, web_url: str, given: Clock | None) -> Outside:
    time = given or clock.configured()
    client = vast.Client(key, url, clock=time, budget=vast.Budget(StoredUsage()), secrets=settings.SECRETS)
    return Outside(client, curio.Reader(curio.Postgres(dsn)), time, Web(web_url) if web_url else None)
