"""The broker: Redis if it is set, else kombu's filesystem transport, mended for ticks."""

import time
import uuid
from pathlib import Path
from typing import Any

from django.conf import settings
from kombu.transport import filesystem
from kombu.utils.json import dumps

from proofherd.parsing import CONNECT_SECONDS


class Channel(filesystem.Channel):
    def _put(self, queue: str, message: Any, **kwargs: Any) -> None:  # type: ignore[override]  # The stubs disagree.
        folder = Path(self.data_folder_out)
        # A message that expires is a tick. It replaces any that still waits, so a busy worker finds no pile.
        kind = "tick" if message["headers"].get("expires") else "call"
        if kind == "tick":
            for waiting in folder.glob(f"*_tick.{queue}.msg"):
                waiting.unlink(missing_ok=True)
        # kombu writes in place, where a worker can take the file while it is still empty, and crash on it.
        draft = folder / f"{time.time_ns()}_{uuid.uuid4()}_{kind}"
        draft.write_text(dumps(message))
        draft.rename(f"{draft}.{queue}.msg")


class Transport(filesystem.Transport):
    Channel = Channel


def celery_options() -> dict[str, Any]:
    if settings.REDIS_URL:
        return {
            "broker_url": settings.REDIS_URL,
            "broker_transport_options": {"socket_connect_timeout": CONNECT_SECONDS},
        }
    folder = settings.HOME / "broker"
    folder.mkdir(exist_ok=True)
    return {
        "broker_url": "filesystem://localhost",
        "broker_transport": "proofherd.broker:Transport",
        "broker_transport_options": {
            "data_folder_in": str(folder),
            "data_folder_out": str(folder),
            "control_folder": str(folder / "control"),
            "polling_interval": min(1, 15 / settings.TICK_SPEED),
        },
    }


def problem() -> str | None:
    """Why Redis cannot be used, if it is set."""
    if not settings.REDIS_URL:
        return None
    import redis

    try:
        timeouts = {"socket_connect_timeout": CONNECT_SECONDS, "socket_timeout": CONNECT_SECONDS}
        with redis.Redis.from_url(settings.REDIS_URL, **timeouts) as client:
            client.ping()
    except (redis.RedisError, TypeError, ValueError) as error:  # The last two come from options in the address.
        cause = str(error).rstrip(".")
        return f"Cannot use Redis at REDIS_URL: {cause}. Check the address, and that the server is running."
    return None
