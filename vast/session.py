"""HTTP to Vast.ai: the key, the pace of each endpoint, and retries."""

import threading
from collections.abc import Iterable
from datetime import datetime
from typing import Any

import httpx

from vast.clock import Clock
from vast.errors import AuthError, VastError
from vast.redact import HIDDEN
from vast.reply import Reply

# The least gap between two calls, in seconds. Vast.ai gives none for logs, ssh and account.
GAPS = {
    "search": 6.0,
    "create": 4.5,
    "list": 1.0,
    "show": 2.0,
    "state": 1.0,
    "reboot": 1.0,
    "destroy": 3.0,
    "logs": 1.0,
    "ssh": 1.0,
    "account": 1.0,
    "charges": 1.0,
    "invoices": 3.0,
}
ATTEMPTS = 3
FIRST_BACKOFF = 1.0
LONGEST_WAIT = 30.0  # If Vast.ai asks us to wait longer, the call is left to the next pass.
NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout, httpx.UnsupportedProtocol)

DOWNLOAD_ATTEMPTS = 30
DOWNLOAD_GAP = 0.3
MAX_DOWNLOAD_BYTES = 16_000_000
MAX_LOG_BYTES = 256_000


class Session:
    def __init__(
        self,
        api_key: str,
        url: str,
        clock: Clock,
        transport: httpx.BaseTransport | None,
        timeout: float,
        secrets: Iterable[str],
    ) -> None:
        self._key = api_key.strip()
        self._secrets = [self._key, *secrets]
        self._url = url.strip().rstrip("/")
        self._clock = clock
        # The key is added to each call, not here, so that a download never carries it.
        self._http = httpx.Client(transport=transport, timeout=timeout)
        self._locks = {endpoint: threading.Lock() for endpoint in GAPS}
        self._last: dict[str, datetime] = {}

    def close(self) -> None:
        self._http.close()

    def check_settings(self) -> None:
        if not self._key:
            raise AuthError("VAST_API_KEY is not set.")
        if not (self._key.isascii() and self._key.isprintable()):
            raise AuthError("VAST_API_KEY holds characters that no key has; copy it again.")
        if _web_address(self._url) is None:
            raise VastError("VAST_URL must be an address that starts with https:// or http://.")

    def send(self, endpoint: str, method: str, path: str, **request: Any) -> Reply:
        """Make one attempt. The gap between calls counts from the last reply, so network delay cannot shorten it."""
        self.check_settings()
        try:
            headers = {"Authorization": f"Bearer {self._key}"}
            built = self._http.build_request(method, self._url + path, headers=headers, **request)
        except (ValueError, httpx.InvalidURL):
            raise VastError("Nothing was sent to Vast.ai: the request holds invalid text or numbers.") from None
        with self._locks[endpoint]:
            if last := self._last.get(endpoint):
                elapsed = max((self._clock.now() - last).total_seconds(), 0)
                if elapsed < GAPS[endpoint]:
                    self._clock.sleep(GAPS[endpoint] - elapsed)
            try:
                return Reply.of(self._http.send(built))
            except httpx.HTTPError as error:
                text = f"{type(error).__name__}: {error}".removesuffix(": ")
                return Reply(text=text, sent=not isinstance(error, NEVER_SENT))
            finally:
                self._last[endpoint] = self._clock.now()

    def retrying(self, endpoint: str, method: str, path: str, *, idempotent: bool = True, **request: Any) -> Reply:
        """The last reply of a few attempts. A call that is not idempotent is repeated only if it surely did nothing."""
        reply = self.send(endpoint, method, path, **request)
        for attempt in range(ATTEMPTS - 1):
            passing = reply.too_frequent or not reply.status or reply.status >= 500
            if not passing or not (idempotent or reply.refused):
                break
            asked = reply.retry_after(self._clock.now()) if reply.too_frequent else None
            wait = asked or FIRST_BACKOFF * 2**attempt
            if wait > LONGEST_WAIT:
                break
            self._clock.sleep(wait)
            reply = self.send(endpoint, method, path, **request)
        return reply

    def call(self, doing: str, endpoint: str, method: str, path: str, **request: Any) -> Reply:
        """A good reply, or an error that says what we were `doing`."""
        reply = self.retrying(endpoint, method, path, **request)
        if not reply.ok:
            raise self.error(doing, reply)
        return reply

    def error(self, doing: str, reply: Reply, secrets: Iterable[str] = ()) -> VastError:
        return reply.error(doing, self._clock.now(), [*self._secrets, *secrets])

    def describe(self, reply: Reply, secrets: Iterable[str] = ()) -> str:
        return reply.describe([*self._secrets, *secrets])

    def download(self, doing: str, address: object) -> str:
        """The end of a file that appears at `address` a little after it was asked for."""
        url = _web_address(address)
        if url is None or (url.scheme != "https" and url.host != httpx.URL(self._url).host):
            raise VastError(f"Could not {doing}: Vast.ai gave no usable address for the file.")
        failures = 0
        for _ in range(DOWNLOAD_ATTEMPTS):
            try:
                with self._http.stream("GET", url) as response:
                    if response.status_code == 200:
                        return _end_of(doing, response).replace(self._key, HIDDEN)
            except httpx.HTTPError as error:
                if (failures := failures + 1) == ATTEMPTS:
                    raise VastError(f"Could not {doing}: the download failed ({type(error).__name__}).") from None
            self._clock.sleep(DOWNLOAD_GAP)
        raise VastError(f"Could not {doing}: the host did not upload the file in time.")


def _web_address(address: object) -> httpx.URL | None:
    try:
        url = httpx.URL(str(address))
    except (httpx.InvalidURL, ValueError):
        return None
    return url if url.scheme in ("http", "https") and url.host else None


def _end_of(doing: str, response: httpx.Response) -> str:
    end, size = b"", 0
    for chunk in response.iter_bytes():
        end, size = (end + chunk)[-MAX_LOG_BYTES:], size + len(chunk)
        if size > MAX_DOWNLOAD_BYTES:
            raise VastError(f"Could not {doing}: the file is over {MAX_DOWNLOAD_BYTES:,} bytes; ask for fewer lines.")
    return end.decode(errors="replace").replace("\0", "")
