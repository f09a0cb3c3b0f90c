"""Keeps secrets out of text from Vast.ai, which may echo whatever we sent."""

import json
import re
from collections.abc import Iterable
from urllib.parse import quote

HIDDEN = "[hidden]"
SHORT = 8  # A shorter secret is hidden only where it stands alone, or "1" would be hidden in every number.
FRAGMENT = re.compile(rf"[\w+/-]{{{SHORT},}}")
MAX_LINE = 300


def redact(text: str, secrets: Iterable[str]) -> str:
    """Hide each secret, whether it appears plain, escaped or cut short."""
    forms = {form for s in secrets if s.strip() for form in (s, json.dumps(s)[1:-1], repr(s)[1:-1], quote(s, safe=""))}
    if not forms:
        return text
    patterns = (
        re.escape(form) if len(form) >= SHORT else rf"(?<![^\W_]){re.escape(form)}(?![^\W_])"
        for form in sorted(forms, key=len, reverse=True)
    )
    text = re.sub("|".join(patterns), HIDDEN, text)
    return FRAGMENT.sub(lambda word: HIDDEN if any(word[0] in form for form in forms) else word[0], text)


def one_line(text: str) -> str:
    line = " ".join("".join(c if c.isprintable() else " " for c in text).split())
    return line if len(line) <= MAX_LINE else line[: MAX_LINE - 1] + "…"
