"""API tokens. Even their list is for operators only."""

import logging
from datetime import datetime

from django.db.models import QuerySet
from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from ninja import Path, Router, Schema
from ninja.errors import HttpError
from ninja.pagination import paginate
from pydantic import Field

from fleet import clock
from fleet.access.auth import who
from fleet.api.common import Body, Id, Pages
from fleet.models import Role, Token
from fleet.operator.input_checks import NAME_LIMIT, Invalid, to_come

logger = logging.getLogger(__name__)

router = Router(tags=["tokens"])


class TokenIn(Body):
    name: str = Field(min_length=1, max_length=NAME_LIMIT, description="It signs what the token does.")
    role: Role
    expires_at: datetime | None = Field(None, description="In UTC unless it says otherwise.")


class TokenOut(Schema):
    id: int
    name: str
    role: Role
    created_at: datetime
    expires_at: datetime | None
    revoked_at: datetime | None


class Minted(TokenOut):
    token: str = Field(description="Shown only this once.")


@router.get("/tokens", response=list[TokenOut])
@paginate(Pages)
def tokens(request: HttpRequest) -> QuerySet[Token]:
    if who(request).role != Role.OPERATOR:
        raise HttpError(403, "Only an operator may see the tokens.")
    return Token.objects.order_by("-id")


@router.post("/tokens", response=Minted)
def create_token(request: HttpRequest, body: TokenIn) -> dict[str, object]:
    if not body.name.isprintable():
        raise Invalid("A token's name has only printable characters.")
    token = Token(name=body.name, role=body.role, expires_at=to_come(body.expires_at, clock.now()))
    secret = token.mint()
    logger.info("%s made token %s, %s, with the role %s.", who(request).name, token.pk, token.name, token.role)
    return {**vars(token), "token": secret}


@router.delete("/tokens/{token_id}", response=TokenOut)
def revoke_token(request: HttpRequest, token_id: Path[Id]) -> Token:
    if Token.objects.filter(pk=token_id, revoked_at=None).update(revoked_at=clock.now()):
        logger.info("%s revoked token %s.", who(request).name, token_id)
    return get_object_or_404(Token, pk=token_id)
