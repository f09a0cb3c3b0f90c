"""Stored values as people read them, for every column of a list and every read-only field of a row's page."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, is_dataclass
from datetime import datetime
from typing import Any

from django.contrib import admin
from django.db import models
from django.utils import timezone
from django.utils.html import format_html, format_html_join

from fleet import clock
from fleet.templatetags import figures
from fleet.templatetags.figures import NOTHING

Show = Callable[[Any], str]
ISO_TIME = re.compile(r"20\d\d-\d\d-\d\d[T ][\d:.]+(Z|\+00:00)")


def money(amount: float) -> str:
    """An amount that would round to nothing is given to four places."""
    if 0 < abs(amount) < 0.005:
        return f"{'−' * (amount < 0)}${abs(amount):.4f}"
    return figures.signed(amount).removeprefix("+")


def rate(proofs_an_hour: float) -> str:
    return f"{proofs_an_hour:,.0f} proofs/h"


def moment(time: datetime) -> str:
    """Shows a time in the current zone, and names that zone."""
    local = timezone.localtime(time)
    day = f"{local.day} {local:%b}" + f" {local.year}" * (local.year != timezone.localtime(clock.now()).year)
    exact = f"{local:%a %d %b %Y, %H:%M:%S %Z}"
    return format_html(
        '<time datetime="{}" title="{}">{}, {}</time>', time.isoformat(), exact, day, f"{local:%H:%M %Z}"
    )


def structure(value: Any) -> str:
    """Shows JSON as a list of names and values."""
    if ISO_TIME.fullmatch(text := str(value)):
        with suppress(ValueError):  # A worker's report can hold a date that does not exist.
            return moment(datetime.fromisoformat(text))
    value = asdict(value) if is_dataclass(value) and not isinstance(value, type) else value
    if not value or not isinstance(value, Mapping):
        return NOTHING if value == {} else _plain(value)
    return facts((str(name).replace("_", " "), structure(each)) for name, each in value.items())


def facts(pairs: Iterable[tuple[str, str]]) -> str:
    return format_html('<dl class="facts">{}</dl>', format_html_join("", "<dt>{}</dt><dd>{}</dd>", pairs))


def _plain(value: Any) -> str:
    match value:
        case None | "" | []:
            return NOTHING
        case bool():
            return "yes" if value else "no"
        case float():
            return f"{value:,.4f}".rstrip("0").removesuffix(".")
        case list() | tuple() if all(isinstance(each, str | int | float) for each in value):
            return ", ".join(map(_plain, value))
        case str() | int():
            return str(value)
    return json.dumps(value, ensure_ascii=False, default=str)


def _each(show: Show, names: str) -> dict[str, Show]:
    return dict.fromkeys(names.split(), show)


# These give the format of a field by its name, whichever table it is in.
FRACTIONS = {
    **_each(money, "dollars bandwidth_dollars cost dph disk_dph download_per_gb fil_usd credit amount"),
    **_each(money, "boot work busy disk bandwidth corrected total others metered"),
    **_each(rate, "bench_rate min_rate asked_rate arriving done live booting wanted"),
    **_each(figures.hours, "hours busy_hours waited_hours"),
    "measured": figures.whole,
}
WHOLE_NUMBERS = {**_each(str, "id wallet nonce settled_nonce low high slot place through"), "disk_gb": "{:,} GB".format}


def _way_to_show(field: Any) -> Show | None:
    if field.is_relation:
        return None
    if field.choices:
        return lambda value: str(dict(field.flatchoices).get(value, value))
    match field:
        case models.DateTimeField():
            return moment
        case models.DateField():
            return lambda day: f"{day.day} {day:%b %Y}"
        case models.BooleanField():
            return _plain
        case models.FloatField():
            return FRACTIONS.get(field.name, "{:,.1f}".format)
        case models.IntegerField():
            return WHOLE_NUMBERS.get(field.name, str if field.name.endswith("_id") else figures.whole)
        case models.JSONField():
            return structure
    return (lambda atto: figures.fil(int(atto))) if field.name == "atto" else None


def readable(entry: Any, page: Any) -> Any:
    """Replaces a field's name in `list_display` or `readonly_fields` with a function that formats its value."""
    field = next((field for field in page.opts.fields if field.name == entry), None)
    show = field and (page.formats.get(entry) or _way_to_show(field))
    if not field or not show:
        return entry

    def value(row: Any) -> str:
        stored = getattr(row, entry)
        return NOTHING if stored in (None, "", {}, []) else show(stored)

    value.__name__ = entry  # Django uses this name to find the field's help text and to give the cell its class.
    return admin.display(value, description=field.verbose_name, ordering=entry)
