import gc
import logging
from collections import Counter, defaultdict

import pytest

from tests.chaos.in_process import InProcess
from tests.chaos.processes import Processes


@pytest.fixture
def in_process(transactional_db, tmp_path, settings, model):
    logging.disable(logging.WARNING)
    gc.freeze()  # Or the collector spends its time on litellm's tables.
    yield InProcess(tmp_path, settings, model)
    gc.unfreeze()
    logging.disable(logging.NOTSET)


@pytest.fixture
def processes(tmp_path, model, own_postgres, postgres, redis_server):
    return Processes(tmp_path, model, own_postgres, postgres, redis_server)


@pytest.fixture
def report(record_property):
    return lambda part, tally: record_property("chaos", (part, dict(tally)))


def pytest_terminal_summary(terminalreporter):
    totals = defaultdict(Counter)
    for passed in terminalreporter.stats.get("passed", ()) if "chaos" in terminalreporter.config.args[0] else ():
        for part, tally in (value for name, value in passed.user_properties if name == "chaos"):
            totals[part]["trials"] += 1
            for name, value in tally.items():
                before = totals[part][name]
                totals[part][name] = max(before, value) if name.startswith("minutes") else before + value
    for part, total in totals.items():
        terminalreporter.section(part)
        for name, value in sorted(total.items()):
            terminalreporter.line(f"{value:>9,}  {name}{', at most' if name.startswith('minutes') else ''}")
