"""Makes text from strangers, or from the model, safe to store and to show."""

import re

from django.conf import settings

from fleet.models.fields import storable
from fleet.operator.input_checks import visible
from fleet.scrub import hide

LINE_LIMIT = 260
JOINERS = "\u200c\u200d"  # These are invisible, but emoji and some scripts need them.


def scrub(text: str) -> str:
    return hide(text, settings.SECRETS)


def clean(text: str, limit: int) -> str:
    """Hide secrets and then cut the text, in that order, so that no half of a secret is left."""
    return storable(scrub(text), limit)


def one_line(text: str, limit: int = LINE_LIMIT) -> str:
    words = " ".join(clean(text, 4 * limit).split())
    shown = (
        words if words.isprintable() else "".join(letter for letter in words if visible(letter) or letter in JOINERS)
    )
    shown = re.sub(r"\\*<(?=[A-Za-z/!])", r"\\<", shown)  # Markdown lets HTML through.
    return shown if len(shown) <= limit else f"{shown[: limit - 1]}…"
