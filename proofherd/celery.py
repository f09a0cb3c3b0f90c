"""The Celery app. Each tick has a queue of its own, so that a slow model never holds up the monitor."""

import os
from datetime import UTC, datetime
from typing import Any

from celery import Celery, signals
from django.conf import settings

from proofherd.serve import broker

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "proofherd.settings")
for _name in ("BROKER_URL", "BROKER_READ_URL", "BROKER_WRITE_URL", "RESULT_BACKEND"):
    # If another project left these variables set, they would overrule our settings.
    os.environ.pop(f"CELERY_{_name}", None)

# queue: (task, seconds between ticks)
TICKS = {"monitor": ("fleet.tasks.monitor", 60), "cycle": ("agent.tasks.cycle", 300)}
if settings.NOTIFY:
    TICKS["notify"] = ("fleet.tasks.notify", 20)
MIN_EXPIRY_SECONDS = 10  # At the demo's speed, a tick must still outlive its trip to the worker.


def schedule(speed: float) -> dict[str, dict[str, Any]]:
    return {
        queue: {
            "task": task,
            "schedule": seconds / speed,
            "kwargs": {"every": seconds / speed},
            "last_run_at": datetime.fromtimestamp(0, UTC),  # This makes the first tick due at once.
            "options": {"expires": max(seconds / speed, MIN_EXPIRY_SECONDS)},
        }
        for queue, (task, seconds) in TICKS.items()
    }


app = Celery("proofherd")
app.conf.update(
    **broker.celery_options(),
    beat_schedule=schedule(settings.TICK_SPEED),
    beat_scheduler="celery.beat:Scheduler",  # This scheduler keeps no file, since a missed tick is not worth making up.
    task_routes={task: {"queue": queue} for queue, (task, _) in TICKS.items()},
    task_default_queue="monitor",
    task_ignore_result=True,
    broker_connection_retry_on_startup=True,
    broker_connection_max_retries=None,
    worker_enable_remote_control=False,
    worker_prefetch_multiplier=1,
)
app.autodiscover_tasks()


@signals.setup_logging.connect
def keep_our_logging(**kwargs: Any) -> None:
    """Because this receiver exists, Celery leaves Django's logging alone, so secrets are still scrubbed."""
