"""Small pieces that the models share."""

from dataclasses import asdict
from enum import StrEnum
from json import JSONEncoder
from typing import Any, Self

from django.db import models


class SavesChanges(models.Model):
    """A base for rows that several processes write. Its `save` sends only the fields that have a new value."""

    _loaded: dict[str, Any] | None = None

    class Meta:
        abstract = True

    @classmethod
    def from_db(cls, *args: Any, **kwargs: Any) -> Self:
        row = super().from_db(*args, **kwargs)
        row._loaded = dict(row.__dict__)
        return row

    def refresh_from_db(self, *args: Any, **kwargs: Any) -> None:
        super().refresh_from_db(*args, **kwargs)
        self._loaded = None

    def save(self, *args: Any, **options: Any) -> None:
        loaded, values = self._loaded, self.__dict__
        if loaded is not None and options.get("update_fields") is None:
            names = (field.attname for field in self._meta.concrete_fields)
            options["update_fields"] = [name for name in names if values.get(name) != loaded.get(name)]
        super().save(*args, **options)
        if loaded is not None:
            loaded.update({name: values.get(name) for name in options["update_fields"]})


class _DataclassEncoder(JSONEncoder):
    def default(self, value: Any) -> Any:
        return asdict(value)


class _Group(models.JSONField):
    def __init__(self, shape: type, **options: Any) -> None:
        super().__init__(default=shape, encoder=_DataclassEncoder, **options)

    def from_db_value(self, *args: Any) -> Any:
        values = super().from_db_value(*args)
        return None if values is None else self.default(**values)  # An outer join may have found no row.

    def clone(self) -> Any:
        """Give migrations, which work on clones, a plain JSON field that does not depend on today's dataclass."""
        return models.JSONField(default=dict)


def group(shape: type) -> Any:
    """A column that holds a frozen dataclass. It suits facts that are written together and never searched."""
    return _Group(shape)


def choices(enum: type[StrEnum]) -> list[tuple[str, str]]:
    return [(member.value, member.value.replace("_", " ")) for member in enum]


def moment(**options: Any) -> "models.DateTimeField[Any, Any]":
    """A time column that stays empty until its event happens."""
    return models.DateTimeField(null=True, blank=True, **options)


def storable(text: str, limit: int) -> str:
    """Cut a stranger's text to fit, and rid it of the NULs and lone surrogates that PostgreSQL refuses."""
    return text[:limit].replace("\0", "").encode(errors="replace").decode()
