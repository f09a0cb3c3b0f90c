"""A monitor pass every 0.8 seconds and a cycle every 4, with a log line for each finished task."""

from tests.proofherd.fast_settings import *  # noqa: F403

TICK_SPEED = 75
