"""Keeps secrets out of logs and error messages."""

import logging
import re
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import quote, unquote

HIDDEN = "[hidden]"
MIN_SECRET_LENGTH = 6  # Hiding a shorter one would mangle ordinary words and numbers.
SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD|PASS|API_INFO)(_B64|_BASE64)?$")
URL_PASSWORD = re.compile(r"(://[^\s:/@]*:)(\S{1,512})(?=@)")
LABELLED = re.compile(r"""(?i)(\bbearer |(?:api_?key|token|password)=)('[^']*'|[^\s&"',]+)""")


def secrets_in(env: Mapping[str, str]) -> list[str]:
    found = {value for name, value in env.items() if SECRET_NAME.search(name)}
    found |= {unquote(match[2]) for value in env.values() for match in URL_PASSWORD.finditer(value)}
    return sorted(secret for secret in found if len(secret) >= MIN_SECRET_LENGTH)


def scrub(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        for form in (secret, quote(secret, safe="", errors="replace"), repr(secret)[1:-1]):
            text = text.replace(form, HIDDEN)
    return LABELLED.sub(rf"\1{HIDDEN}", URL_PASSWORD.sub(rf"\1{HIDDEN}", text))


class ScrubbingFormatter(logging.Formatter):
    """Scrubs the finished text, so that arguments and tracebacks are covered too."""

    def __init__(self, secrets: Iterable[str], **options: Any) -> None:
        super().__init__(**options)
        self.secrets = list(secrets)

    def format(self, record: logging.LogRecord) -> str:
        return scrub(super().format(record), self.secrets)
