"""What the console's pages ask about the installation, the login and themselves."""

import re
from typing import Any

from django import template
from django.conf import settings
from django.utils.html import escape
from django.utils.safestring import mark_safe

from fleet import clock
from fleet.access.auth import is_operator
from fleet.gate import halts
from fleet.models import Halt, Instance
from fleet.readouts.condition import Condition, of_row

register = template.Library()

REFRESH_SECONDS, FASTEST_REFRESH_SECONDS = 15, 2
SECTIONS = {
    "Dashboard": "/",
    "Activity": "/activity/actions",
    "Offers": "/offers",
    "Machines": "/machines",
    "Costs": "/costs",
    "Schedule": "/schedule",
    "Setup": "/setup",
}


@register.simple_tag
def installation() -> dict[str, Any]:
    return {"simulated": getattr(settings, "SIMULATED", False), "speed": settings.TICK_SPEED, "model": settings.MODEL}


@register.simple_tag(takes_context=True)
def may_change(context: template.RequestContext) -> bool:
    return is_operator(context.request)


@register.simple_tag(takes_context=True)
def sections(context: template.Context) -> list[tuple[str, str, bool]]:
    """The main navigation: name, path, and whether this page is in it."""
    here = getattr(context.get("request"), "path", "/").split("/")[1]
    return [(name, path, path.split("/")[1] == here) for name, path in SECTIONS.items()]


@register.simple_tag
def halt_standing() -> halts.Standing | None:
    now = clock.now()
    return halts.standing(now) if Halt.current(now) else None


@register.simple_tag
def refresh() -> str:
    """The hx-trigger of a live region."""
    return f"every {max(FASTEST_REFRESH_SECONDS, round(REFRESH_SECONDS / settings.TICK_SPEED))}s, changed from:body"


@register.simple_tag
def csrf_cookie() -> str:
    return settings.CSRF_COOKIE_NAME


@register.filter
def condition(instance: Instance) -> Condition:
    return of_row(instance, clock.now())


@register.filter
def with_code(text: str) -> str:
    """For a message that is also printed in a terminal, and marks commands with backticks."""
    return mark_safe(re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(text)))
