"""The real settings, with ticks TEST_TICK_SPEED times as often, and a log line for each finished task."""

import os

from proofherd.settings import *  # noqa: F403
from proofherd.settings import LOGGING

TICK_SPEED = int(os.environ["TEST_TICK_SPEED"])
LOGGING["loggers"]["celery.app.trace"] = {"level": "INFO"}
