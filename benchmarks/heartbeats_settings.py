"""The simulator's settings, with ticks three times as often, and a log line for each finished task."""

from sim.settings import *  # noqa: F403
from sim.settings import LOGGING

TICK_SPEED = 3
LOGGING["loggers"]["celery.app.trace"] = {"level": "INFO"}
