"""API tokens. Only their hashes are stored."""

import hashlib
import secrets
from enum import StrEnum

from django.db import models

from fleet import clock
from fleet.models.fields import choices, moment


class Role(StrEnum):
    OPERATOR = "operator"
    VIEWER = "viewer"


def digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


class Token(models.Model):
    name = models.CharField(max_length=150)
    role = models.CharField(max_length=10, choices=choices(Role))
    hash = models.CharField(max_length=64, unique=True, editable=False)
    created_at = models.DateTimeField(default=clock.now, editable=False)
    expires_at = moment()
    revoked_at = moment()

    def __str__(self) -> str:
        return self.name

    def mint(self) -> str:
        """Save the token with a new secret, and return that secret. It cannot be read again."""
        secret = f"pht_{secrets.token_urlsafe(32)}"
        self.hash = digest(secret)
        self.save()
        return secret
