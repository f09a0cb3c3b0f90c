"""A monitor pass every 0.8 seconds and a cycle every 4, with a log line for each finished task."""

from proofherd.settings import *  # noqa: F403
from proofherd.settings import LOGGING

TICK_SPEED = 75
LOGGING["loggers"]["celery.app.trace"] = {"level": "INFO"}
