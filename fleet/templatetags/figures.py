"""Figures as the pages show them."""

from datetime import datetime, timedelta
from decimal import Decimal

from django import template
from django.utils.html import format_html

from curio.types import ATTO
from fleet import clock
from fleet.rules.words import span

register = template.Library()
NOTHING = "–"


@register.filter
def dollars(amount: float | None) -> str:
    return NOTHING if amount is None else f"${amount:,.2f}"


@register.filter
def signed(amount: float | None) -> str:
    if amount is None:
        return NOTHING
    cents = round(amount, 2)
    return f"{'+' * (cents > 0)}{'−' * (cents < 0)}{dollars(abs(cents))}"


@register.filter
def fil(atto: int | None) -> str:
    if atto is None:
        return NOTHING
    amount = atto / ATTO
    return f"{amount:,.2f} FIL" if amount >= 1 else f"{Decimal(f'{amount:.3g}'):f} FIL"


@register.filter
def per_thousand(cost_per_proof: float | None) -> str:
    return dollars(None if cost_per_proof is None else 1000 * cost_per_proof)


@register.filter
def whole(number: float) -> str:
    return f"{number:,.0f}"


@register.filter
def hours(count: float) -> str:
    return span(timedelta(hours=count))


@register.filter
def ago(moment: datetime | None) -> str:
    if moment is None:
        return "never"
    age = clock.now() - moment
    return "just now" if age < timedelta(minutes=1) else f"{span(age)} ago"


@register.filter
def percent_of(part: float, total: float) -> str:
    """A length for a bar, from 0 to 100. Anything at all fills a total of 0."""
    return f"{100 * min(1, part / total) if total else 100 * bool(part):.1f}"


@register.filter
def when(moment: datetime) -> str:
    return format_html('<time datetime="{}" title="{}">{}</time>', moment.isoformat(), clock.shown(moment), ago(moment))


@register.filter
def until(moment: datetime) -> str:
    return span(moment - clock.now())
