"""Tries many addresses at once, so that dead ones cost seconds in all."""

from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

import httpx

Target = TypeVar("Target", bound=Hashable)

EACH_SECONDS, ALL_SECONDS = 3.0, 8.0
AT_ONCE = 64
BAD_REQUEST = (httpx.HTTPError, httpx.InvalidURL, ValueError, OverflowError)


def client() -> httpx.Client:
    """A client that uses no proxy, and follows no redirect."""
    return httpx.Client(timeout=EACH_SECONDS, trust_env=False, follow_redirects=False)


def each(probe: Callable[[Target], str], targets: Iterable[Target]) -> dict[Target, str]:
    """What is wrong with each target, or "". A target that did not finish in time is left out."""
    pool = ThreadPoolExecutor(AT_ONCE)
    futures = {target: pool.submit(probe, target) for target in dict.fromkeys(targets)}
    done, _ = wait(futures.values(), ALL_SECONDS)
    pool.shutdown(wait=False, cancel_futures=True)
    return {target: future.result() for target, future in futures.items() if future in done}


def origin(url: str) -> str:
    """The URL without its login, path and query, any of which may hold a secret. Empty if it is no web address."""
    try:
        parsed = httpx.URL(url)
        sound = parsed.scheme in ("http", "https") and parsed.host
    except BAD_REQUEST:
        return ""
    return f"{parsed.scheme}://{parsed.netloc.decode()}" if sound else ""
