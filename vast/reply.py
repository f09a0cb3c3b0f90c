"""Reads one HTTP reply, and says which error it amounts to. The status alone proves little on Vast.ai."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, Self

import httpx

from vast import errors
from vast.budget import DAY, midnight
from vast.redact import one_line, redact
from vast.rows import NAMED_SECRET, number

AUTH_SIGNS = ("auth_error", "invalid user key", "session expired", "requires login")
FORBIDDEN_BUT_LOGGED_IN = ("invalid_args", "not_authorized")
# What to look for in a reply's code or text, the error that it means, and the cause in our words.
SIGNS: tuple[tuple[str, type[errors.VastError], str], ...] = (
    ("insufficient_credit", errors.AccountRefused, "the account lacks credit"),
    ("spend_rate_limit", errors.AccountRefused, "the account is at its spending limit"),
    ("no_such_ask", errors.OfferGone, "the offer is no longer available"),
    ("resources_unavailable", errors.GpuTaken, "the GPU is taken, and the start stays queued until a stop"),
)
GONE_CODES = ("no_such_instance", "not_found")
MAX_QUOTED = 100_000  # more than any request that an error could echo


@dataclass(frozen=True, slots=True)
class Reply:
    status: int = 0  # 0 if no reply came
    body: Mapping[str, Any] | None = field(default=None, repr=False)  # None unless it was a JSON object
    text: str = field(default="", repr=False)  # the error's own words, not yet redacted
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    sent: bool = True

    @classmethod
    def of(cls, response: httpx.Response) -> Self:
        try:
            body = response.json()
        except (ValueError, RecursionError):
            body = None
        if isinstance(body, dict):
            words = (body.get(key) for key in ("error", "msg", "message", "detail"))
            text = ": ".join(word for word in words if isinstance(word, str) and word)
            return cls(response.status_code, body, text, response.headers)
        # Only plain text is quoted: broken JSON may hold secrets that we have never seen, and HTML says nothing.
        quotable = not response.is_success and not any(mark in response.text for mark in "{<")
        return cls(response.status_code, None, response.text if quotable else "", response.headers)

    def get(self, key: str) -> Any:
        return (self.body or {}).get(key)

    @property
    def ok(self) -> bool:
        accepted = self.body is not None and self.get("success") is not False and not self.get("error")
        return 200 <= self.status < 300 and accepted

    @property
    def refused(self) -> bool:
        """Whether it is certain that Vast.ai did nothing."""
        return not self.sent or 300 <= self.status < 500

    @property
    def over_quota(self) -> bool:
        return "search_quota_exceeded" in self.text

    @property
    def too_frequent(self) -> bool:
        return self.status == 429 and not self.over_quota and not self._sign()

    def retry_after(self, now: datetime) -> float | None:
        """Seconds to wait, if the reply says."""
        reset = number(self.headers.get("x-ratelimit-reset"))
        hints = self.get("retry_after"), self.headers.get("retry-after"), reset and reset - now.timestamp()
        return next((wait for wait in map(number, hints) if wait and wait > 0), None)

    def describe(self, secrets: Iterable[str]) -> str:
        text = self.text[:MAX_QUOTED]
        said = one_line(redact(text, [*secrets, *NAMED_SECRET.findall(text)]))
        if not self.status:
            return said
        return f"HTTP {self.status}, {said}" if said else f"HTTP {self.status}"

    def error(self, doing: str, now: datetime, secrets: Iterable[str]) -> errors.VastError:
        if self.over_quota:
            wait = self.retry_after(now)
            until = now + timedelta(seconds=min(wait, DAY.total_seconds())) if wait else midnight(now) + DAY
            return errors.QuotaExceeded(
                f"Vast.ai's daily search quota is spent until {until.astimezone(UTC):%H:%M} UTC.", until
            )
        kind, cause = self._cause()
        return kind(f"Could not {doing}: {cause} ({self.describe(secrets)}).")

    def _sign(self) -> tuple[type[errors.VastError], str] | None:
        return next(((kind, cause) for sign, kind, cause in SIGNS if sign in self.text), None)

    def _cause(self) -> tuple[type[errors.VastError], str]:
        code = self.get("error")
        if not self.status:
            return errors.VastError, "Vast.ai did not answer" if self.sent else "Vast.ai cannot be reached"
        if sign := self._sign():
            return sign
        denied = self.status == 401 or (self.status == 403 and code not in FORBIDDEN_BUT_LOGGED_IN)
        if denied or any(words in self.text.lower() for words in AUTH_SIGNS):
            return errors.AuthError, "Vast.ai rejected the key; check VAST_API_KEY and its scopes"
        if self.status == 404 and code in GONE_CODES:
            return errors.InstanceGone, "Vast.ai does not know it"
        if self.status == 429:
            return errors.RateLimited, "calls to Vast.ai are too frequent"
        if self.status >= 500:
            return errors.VastError, "Vast.ai had a server error"
        if 300 <= self.status < 400:
            return errors.VastError, "Vast.ai answered with a redirect; check VAST_URL"
        unreadable = self.status < 300 and self.body is None
        return errors.VastError, "Vast.ai's reply is unreadable" if unreadable else "Vast.ai refused"
