"""Small pieces that the models share."""

from enum import StrEnum
from typing import Any

from django.db import models


def choices(enum: type[StrEnum]) -> list[tuple[str, str]]:
    return [(member.value, member.value.replace("_", " ")) for member in enum]


def moment(**options: Any) -> "models.DateTimeField[Any, Any]":
    """A time that may not have come yet."""
    return models.DateTimeField(null=True, blank=True, **options)


def storable(text: str, limit: int) -> str:
    """A stranger's text, cut to fit, without the NULs and lone surrogates that PostgreSQL refuses."""
    return text[:limit].replace("\0", "").encode(errors="replace").decode()
