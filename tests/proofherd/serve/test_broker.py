import ssl

import pytest
import redis
from celery import Celery
from celery.beat import Scheduler

from proofherd.celery import app
from proofherd.serve import broker


@pytest.mark.parametrize("transport", ["files", "redis"])
def test_with_no_worker_a_tick_replaces_the_one_that_waits_and_other_messages_stay(
    transport, settings, tmp_path, request
):
    settings.HOME, settings.REDIS_URL = tmp_path, request.getfixturevalue("redis_url") if transport == "redis" else ""
    with Celery(set_as_current=False) as sender:
        sender.conf.update(broker.celery_options())
        for name in ("once", "twice"):
            sender.send_task("lasting", queue="cycle", task_id=name)
        sender.send_task("tick", queue="monitor", expires=60, task_id="other queue")
        sender.send_task("tick", queue="cycle", expires=60, task_id="wake")
        for instance in (1, 2):
            sender.send_task("diagnose", [instance], queue="cycle", expires=60, task_id=f"diagnose {instance}")
        for number in range(300):
            sender.send_task("tick", kwargs={"every": 300}, queue="cycle", expires=60, task_id=f"tick {number}")
        with sender.connection_for_read() as connection:
            take = connection.default_channel.basic_get
            taken = [
                message.headers["id"]
                for queue in ("cycle", "monitor")
                for message in iter(lambda queue=queue: take(queue, no_ack=True), None)
            ]
    assert taken == ["once", "twice", "wake", "diagnose 1", "diagnose 2", "tick 299", "other queue"]
    if transport == "redis":
        with redis.Redis.from_url(settings.REDIS_URL) as client:
            assert [key for key in client.scan_iter() if not key.startswith(b"_kombu.binding")] == []
    else:
        assert [path.name for path in (tmp_path / "broker").iterdir()] == ["control"]


@pytest.mark.parametrize(
    ("url", "tls"),
    [
        ("redis://127.0.0.1:1/2", False),
        ("rediss://:secret@127.0.0.1:1/2", {"ssl_cert_reqs": ssl.CERT_REQUIRED}),
        ("rediss://127.0.0.1:1/2?ssl_cert_reqs=none", {"ssl_cert_reqs": ssl.CERT_NONE}),
    ],
)
def test_rediss_means_tls_with_the_certificate_checked_unless_the_address_says_otherwise(url, tls, settings):
    settings.REDIS_URL = url
    with Celery(set_as_current=False) as sender:
        sender.conf.update(broker.celery_options())
        connection = sender.connection_for_write()
    assert (connection.ssl, connection.port, connection.virtual_host) == (tls, 1, "2")


def test_each_tick_is_due_at_once_on_its_own_queue_and_expires_when_the_next_is_due():
    ticks = {
        entry.task: (app.amqp.router.route({}, entry.task)["queue"].name, *entry.is_due(), entry.options["expires"])
        for entry in Scheduler(app).schedule.values()
    }
    assert ticks == {"fleet.tasks.monitor": ("monitor", True, 60, 60), "agent.tasks.cycle": ("cycle", True, 300, 300)}
    every = {name: entry.kwargs["every"] for name, entry in Scheduler(app).schedule.items()}
    assert every == {"monitor": 60, "cycle": 300}
