"""The path by which release 0.1.0 offered `fleet.sync.worker_reports`."""

from fleet.sync.worker_reports import *  # noqa: F403
