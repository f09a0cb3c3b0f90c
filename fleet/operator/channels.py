"""The outside services that reach an operator. Their URLs are secrets, so nothing here repeats one."""

import logging
import re
from dataclasses import dataclass, field
from typing import Any

import httpx
from django.conf import settings
from django.utils.crypto import salted_hmac

from fleet.rules.concerns import Severity

logger = logging.getLogger(__name__)

PING_SECONDS = 5
APPRISE_TYPES = {Severity.INFO: "info", Severity.WARNING: "warning", Severity.CRITICAL: "failure"}
# Chat services find mentions and links even in plain text, so their marks become look-alikes.
LOOK_ALIKES = str.maketrans("@<>[]*`~|", "＠＜＞［］＊ˋ～｜")


@dataclass(frozen=True, slots=True)
class Target:
    url: str = field(repr=False)

    @property
    def name(self) -> str:
        scheme = re.match(r"(\w{1,20})://", self.url)
        return f"{scheme[1] if scheme else 'unknown'} {salted_hmac('target', self.url).hexdigest()[:8]}"

    def service(self) -> Any:
        """The Apprise object for this URL, or None if Apprise cannot read the URL. No connection is made."""
        import apprise  # Apprise is slow to load, and most commands never need it.

        service = apprise.Apprise()
        return service if service.add(self.url) else None

    def send(self, severity: Severity, title: str, body: str) -> bool:
        try:
            service = self.service()
            return bool(service and service.notify(body, title, APPRISE_TYPES[severity], body_format="text"))
        except Exception as error:  # One plugin's fault must not silence the other targets.
            logger.warning("Apprise raised %s for %s.", type(error).__name__, self.name)
            return False


def configured() -> list[Target]:
    return [Target(url) for url in settings.NOTIFY]


def inert(text: str) -> str:
    """Turn the text into one line that mentions nobody, and hides no link behind other words."""
    line = "".join(letter for letter in " ".join(text.split()) if letter.isprintable())
    return line.translate(LOOK_ALIKES).replace("://", "：//")


def ping() -> None:
    """Tell an outside monitor that we are alive. A failed ping is only logged."""
    if not settings.PING_URL:
        return
    try:
        with httpx.stream("GET", settings.PING_URL, timeout=PING_SECONDS) as reply:  # The body is never read.
            if not reply.is_success:
                logger.warning("PROOFHERD_PING_URL answered %s.", reply.status_code)
    except Exception as error:
        logger.warning("PROOFHERD_PING_URL could not be reached: %s.", type(error).__name__)
