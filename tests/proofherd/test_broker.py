from celery import Celery
from celery.beat import Scheduler

from proofherd import broker
from proofherd.celery import app


def test_a_new_tick_replaces_the_one_that_waits_and_other_messages_stay(settings, tmp_path):
    settings.HOME = tmp_path
    with Celery(set_as_current=False) as sender:
        sender.conf.update(broker.celery_options())
        sender.send_task("once", queue="cycle")
        sender.send_task("other queue", queue="monitor", expires=60)
        for number in range(5):
            sender.send_task(f"tick {number}", queue="cycle", expires=60)
        with sender.connection_for_read() as connection:
            take = connection.default_channel.basic_get
            taken = [take(queue, no_ack=True).headers["task"] for queue in ("cycle", "cycle", "monitor")]
    assert taken == ["once", "tick 4", "other queue"]
    assert [path.name for path in (tmp_path / "broker").iterdir()] == ["control"]


def test_each_tick_is_due_at_once_on_its_own_queue_and_expires_when_the_next_is_due():
    ticks = {
        entry.task: (app.amqp.router.route({}, entry.task)["queue"].name, *entry.is_due(), entry.options["expires"])
        for entry in Scheduler(app).schedule.values()
    }
    assert ticks == {"fleet.tasks.monitor": ("monitor", True, 60, 60), "agent.tasks.cycle": ("cycle", True, 300, 300)}
