"""kombu's Redis transport, adapted so that ticks do not pile up. This module is imported only if Redis is used."""

from typing import Any

from kombu.transport import redis
from kombu.utils.json import loads

from proofherd.serve.broker import kind_of


class Channel(redis.Channel):
    def _put(self, queue: str, message: Any, **kwargs: Any) -> None:
        # Only a worker drops an expired message, so with none running the list would grow without end.
        if kind := kind_of(message):
            with self.conn_or_acquire() as client:
                for waiting in client.lrange(queue, 0, -1):
                    if kind_of(loads(waiting)) == kind:
                        client.lrem(queue, 1, waiting)
        super()._put(queue, message, **kwargs)


class Transport(redis.Transport):
    Channel = Channel
