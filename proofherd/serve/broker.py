"""The broker: Redis if it is set, else kombu's filesystem transport. Both are adapted so that ticks do not pile up."""

import hashlib
import ssl
import time
import uuid
from pathlib import Path
from typing import Any

from django.conf import settings
from kombu.transport import filesystem
from kombu.utils.json import dumps

from proofherd.config.parsing import CONNECT_SECONDS

REPLY_SECONDS = 15


def kind_of(message: Any) -> str | None:
    """A key for a message that expires, by which it replaces a waiting one with the same key. Others get None."""
    headers = message.get("headers", {})
    call = f"{headers.get('task')}{headers.get('argsrepr')}{headers.get('kwargsrepr')}"
    return hashlib.sha256(call.encode()).hexdigest()[:16] if headers.get("expires") else None


class Channel(filesystem.Channel):
    def _put(self, queue: str, message: Any, **kwargs: Any) -> None:  # type: ignore[override]  # The stubs disagree.
        folder = Path(self.data_folder_out)
        if kind := kind_of(message):
            for waiting in folder.glob(f"*_{kind}.{queue}.msg"):
                waiting.unlink(missing_ok=True)
        # kombu writes in place, where a worker can take the file while it is still empty, and crash on it.
        draft = folder / f"{time.time_ns()}_{uuid.uuid4()}_{kind or 'call'}"
        draft.write_text(dumps(message))
        draft.rename(f"{draft}.{queue}.msg")


class Transport(filesystem.Transport):
    Channel = Channel


def celery_options() -> dict[str, Any]:
    if settings.REDIS_URL:
        return {
            "broker_url": settings.REDIS_URL,
            "broker_transport": "proofherd.serve.redis_broker:Transport",
            # kombu infers TLS only for its own transport, and then checks no certificate.
            "broker_use_ssl": settings.REDIS_URL.startswith("rediss:") and {"ssl_cert_reqs": ssl.CERT_REQUIRED},
            # Without timeouts, beat would wait for ever on a server that vanished without closing the connection.
            "broker_transport_options": {"socket_connect_timeout": CONNECT_SECONDS, "socket_timeout": REPLY_SECONDS},
        }
    folder = settings.HOME / "broker"
    folder.mkdir(exist_ok=True)
    return {
        "broker_url": "filesystem://localhost",
        "broker_transport": "proofherd.serve.broker:Transport",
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
