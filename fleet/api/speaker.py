"""Which instance a worker's request speaks for."""

import re
from dataclasses import dataclass
from ipaddress import ip_address, ip_network

from django.db.models import Q
from django.http import HttpRequest
from ninja.errors import HttpError
from ninja.security import HttpBearer

from fleet import clock
from fleet.access import rate_limits
from fleet.models import Instance, current_policy, locked
from fleet.models.access import digest
from fleet.models.fields import storable

CONTAINER_LABEL = re.compile(r"C\.([0-9]{1,18})")
NEEDS_TOKEN = "Send this instance's PROOFHERD_TOKEN as `Authorization: Bearer <token>`."


@dataclass(frozen=True, slots=True)
class Speaker:
    instance: Instance | None  # None for an old image, which has no token and names its instance


class WorkerAuth(HttpBearer):
    def __call__(self, request: HttpRequest) -> Speaker:
        tokenless = not request.headers.get(self.header)
        speaker = Speaker(None) if tokenless and _from_legacy_network(request) else super().__call__(request)
        if not speaker:
            raise HttpError(401, NEEDS_TOKEN)
        return speaker

    def authenticate(self, request: HttpRequest, token: str) -> Speaker | None:
        instance = Instance.objects.ours().filter(token_hash=digest(token.strip())).first()
        if not instance:
            return None
        if not instance.token_used:
            with locked():
                Instance.objects.filter(pk=instance.pk).update(token_used=True)
        # The request is counted before its body is parsed.
        rate_limits.count("worker requests", instance.uuid, clock.now())
        return Speaker(instance)


def by_token(request: HttpRequest) -> Instance:
    if instance := _holder(request):
        return instance
    raise HttpError(401, NEEDS_TOKEN)


def by_uuid(request: HttpRequest, uuid: str) -> Instance:
    return _admit(request, Instance.objects.ours().filter(uuid=storable(uuid, 100)).first())


def by_label(request: HttpRequest, label: str) -> Instance:
    holder, match = _holder(request), CONTAINER_LABEL.fullmatch(label)
    vast_id = int(match[1]) if match else None
    if not holder:
        return _admit(request, Instance.objects.ours().filter(vast_id=vast_id).first() if vast_id else None)
    # While its create is unconfirmed we do not know its id, only the ids that it cannot have.
    others = Instance.objects.exclude(pk=holder.pk)
    named = others.filter(Q(vast_id=vast_id) if match else Q(label=storable(label, 256)) & ~Q(label=holder.label))
    if named.exists() or (match and holder.vast_id not in (None, vast_id)):
        raise HttpError(403, "This token belongs to another instance.")
    return holder


def _holder(request: HttpRequest) -> Instance | None:
    speaker: Speaker = request.auth  # type: ignore[attr-defined]
    return speaker.instance


def _admit(request: HttpRequest, named: Instance | None) -> Instance:
    holder = _holder(request)
    if not named:
        raise HttpError(404, "That is not one of our instances.")
    if holder and holder.pk != named.pk:
        raise HttpError(403, "This token belongs to another instance.")
    if not holder and named.token_used:
        raise HttpError(401, NEEDS_TOKEN)
    return named


def _from_legacy_network(request: HttpRequest) -> bool:
    """Judge by the socket's address, because anyone can write a forwarded header."""
    try:
        address = ip_address(request.META.get("REMOTE_ADDR", ""))
    except ValueError:
        return False
    address = getattr(address, "ipv4_mapped", None) or address
    return any(address in ip_network(network) for network in current_policy().legacy_networks)
