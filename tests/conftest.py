import gc
import os

pytest_plugins = [
    "tests.support.browser",
    "tests.support.herd",
    "tests.support.loopback",
    "tests.support.model",
    "tests.support.postgres",
    "tests.support.redis",
    "tests.support.skips",
]


def pytest_xdist_auto_num_workers():
    """One more than the cores, since some tests mostly wait for a server."""
    return (os.cpu_count() or 1) + 1


def pytest_collection_finish():
    """Or the collector walks all of Django and litellm, again and again, in every simulated run."""
    gc.freeze()
    gc.set_threshold(100_000)
