"""The real settings, with quick ticks and a log line for each finished task."""

from proofherd.settings import *  # noqa: F403
from proofherd.settings import LOGGING

TICK_SPEED = 150
LOGGING["loggers"]["celery.app.trace"] = {"level": "INFO"}
