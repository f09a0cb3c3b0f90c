"""Who is asking. It comes from the credential, never from the request's body."""

from dataclasses import dataclass
from typing import Any

from django.contrib.auth.models import AnonymousUser, Group, User
from django.db.models import Q
from django.http import HttpRequest
from ninja.errors import HttpError
from ninja.security import HttpBearer, SessionAuth

from fleet import clock
from fleet.access import rate_limits
from fleet.models import Role, Token
from fleet.models.access import digest

READING = ("GET", "HEAD", "OPTIONS")
PROXY_SCHEMES = ("basic", "digest", "negotiate", "ntlm")  # A browser sends these by itself, to a proxy in front of us.


@dataclass(frozen=True, slots=True)
class Person:
    name: str
    role: Role

    @property
    def caller(self) -> str:
        """For rate limits. With the role in it, a viewer cannot use up an operator's allowance."""
        return f"{self.role} {self.name}"


def role_of(user: User | AnonymousUser) -> Role:
    """Superusers and the group `operator` may change things; every other login may only look."""
    return Role.OPERATOR if user.is_superuser or user.groups.filter(name=Role.OPERATOR).exists() else Role.VIEWER


def is_operator(request: HttpRequest) -> bool:
    """A page may ask dozens of times, so the answer is kept on the request."""
    if "role" not in vars(request):
        vars(request)["role"] = role_of(request.user)
    return bool(vars(request)["role"] == Role.OPERATOR)


def set_role(user: User, role: Role) -> None:
    """Saves the login. Either role may open the admin."""
    user.is_staff, user.is_superuser = True, user.is_superuser and role == Role.OPERATOR
    user.save()
    operators = Group.objects.get_or_create(name=Role.OPERATOR)[0]
    user.groups.set([operators] if role == Role.OPERATOR else [])


def who(request: HttpRequest) -> Person:
    person = getattr(request, "auth", None)
    return person if isinstance(person, Person) else Person(request.user.get_username(), role_of(request.user))


def ration(request: HttpRequest, limit: str) -> None:
    """For a dear route, which has a rate limit of its own. Raises TooMany."""
    rate_limits.count(limit, who(request).caller, clock.now())


def _admit(request: HttpRequest, person: Person) -> Person:
    rate_limits.count("requests", person.caller, clock.now())
    if request.method not in READING and person.role != Role.OPERATOR:
        raise HttpError(403, "A viewer cannot change anything. This needs the operator role.")
    return person


class TokenAuth(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> Person | None:
        valid = Token.objects.filter(Q(expires_at=None) | Q(expires_at__gt=clock.now()), revoked_at=None)
        row = valid.filter(hash=digest(token.strip())).first()
        if row:
            return _admit(request, Person(row.name, Role(row.role)))
        rate_limits.count("bad tokens", request.META.get("REMOTE_ADDR", ""), clock.now())  # It never stops a good one.
        return None


class LoginAuth(SessionAuth):
    def __call__(self, request: HttpRequest) -> Any:
        scheme = request.headers.get("Authorization", "").strip().partition(" ")[0].lower()
        if scheme and scheme not in PROXY_SCHEMES:  # A request that offers a token is judged by that token alone.
            return None
        # With no login there is nothing to forge, and the answer should be 401, not a CSRF failure.
        return super().__call__(request) if request.user.is_authenticated else None

    def authenticate(self, request: HttpRequest, key: str | None) -> Person:
        return _admit(request, who(request))


API_AUTH = [TokenAuth(), LoginAuth()]
