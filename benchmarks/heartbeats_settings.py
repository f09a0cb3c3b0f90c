"""The simulator's settings, with ticks five times as often, and a log line for each finished task."""

from sim.settings import *  # noqa: F403
from sim.settings import LOGGING

TICK_SPEED = 5
LOGGING["loggers"]["celery.app.trace"] = {"level": "INFO"}
