"""From a bare disk to a passed benchmark. The steps are generators: each `yield` waits for the next tick."""

import re
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from worker.catalogue import BENCH_INPUT, GIB
from worker.children import Child
from worker.cuzk import Cuzk
from worker.logs import Log
from worker.manager import Manager
from worker.settings import Settings
from worker.state import State
from worker.stock import Stock

PARAMS_BYTES = 134 * GIB
NEARLY = 0.95
BENCH_PROOFS, BENCH_AT_ONCE, BENCH_TRIES = 12, 4, 3


def progress_of(size: int) -> float:
    """The share of the download that is done. The full size is an estimate, so this never quite reaches 1."""
    share = size / PARAMS_BYTES
    return share if share <= NEARLY else 1 - (1 - NEARLY) * NEARLY / share


def hourly_rate(lines: Iterable[str]) -> float | None:
    """Proofs per hour from cuzk-bench's output, or None unless every proof succeeded. It exits with 0 either way."""
    summary = "\n".join(lines).partition("=== Batch Summary ===")[2]
    failed = re.search(r"^failed:\s+(\d{1,9})\b", summary, re.MULTILINE)
    rate = re.search(r"^throughput:\s+(\d{1,9}\.\d+) proofs/min", summary, re.MULTILINE)
    return round(float(rate[1]) * 60, 2) if rate and failed and not int(failed[1]) else None


class Boot:
    def __init__(self, settings: Settings, log: Log, state: State, manager: Manager, cuzk: Cuzk, stock: Stock) -> None:
        self._settings, self._state, self._manager, self._cuzk = settings, state, manager, cuzk
        self._stock = stock
        self.fetch = Child("fetch-params", "setup", settings, log, good_codes=(0,))
        self.bench = Child("cuzk-bench", "benchout", settings, log, good_codes=(0,))
        self.progress = 0.0
        self.problem = ""
        self.fetched = self.finished = False

    def steps(self) -> Iterator[None]:
        done = self._state.done
        needed = [BENCH_INPUT, *(self._settings.proof_params if self._settings.dedicated else [])]
        self._stock.want(needed)
        if not (self._settings.dedicated or done.params):
            yield from self._fetch_with_curio()
            done.params = True
            self._state.save()
        while not self._stock.holds(*needed):
            if self._settings.dedicated:
                self.progress = self._stock.progress(*needed)
            yield
        self.fetched, self.progress = True, 1.0
        self._manager.report("/param-done")
        if done.rate is None:
            done.rate = yield from self._benchmark()
            self._state.save()
        self._manager.report("/bench-done", rate=done.rate)
        asked = time.monotonic()
        while not (done.passed or self._passes(done.rate, asked)):
            yield
        done.passed, self.finished, self.problem = True, True, ""
        self._state.save()

    def _passes(self, rate: float, asked: float) -> bool:
        passed = self._manager.passed
        if passed is None and self._manager.waited_enough(asked):
            passed = rate > 0 and rate >= self._settings.min_rate
        if passed is False:
            self.problem = f"The benchmark gave {rate:g} proofs per hour, which did not pass."
        return bool(passed)

    def _fetch_with_curio(self) -> Iterator[None]:
        self._settings.params.mkdir(parents=True, exist_ok=True)
        while self.fetch.code != 0:
            self.fetch.start("curio", "fetch-params", "32GiB")  # A bare 32 would mean bytes.
            seen, changed_at = None, time.monotonic()
            while self.fetch.running():
                if (usage := _usage(self._settings.params)) != seen:
                    seen, changed_at, self.progress = usage, time.monotonic(), progress_of(usage[0])
                elif time.monotonic() - changed_at > self._settings.timing.fetch_stall:
                    self.fetch.stop("the download has stalled")
                yield
            yield

    def _benchmark(self) -> Generator[None, None, float]:
        """The benchmark's rate, or 0 after several failed tries. One bad proof should not cost the rental."""
        for _ in range(BENCH_TRIES):
            # The first proof loads the parameters, and is not timed.
            if (yield from self._batch(1, 1)) and (rate := (yield from self._batch(BENCH_PROOFS, BENCH_AT_ONCE))):
                return rate
        return 0.0

    def _batch(self, count: int, at_once: int) -> Generator[None, None, float | None]:
        command = ["cuzk-bench", "--addr", f"http://127.0.0.1:{self._settings.cuzk_port}", "batch", "--type", "porep"]
        command += ["--c1", str(self._settings.c1), "--count", str(count), "--concurrency", str(at_once)]
        while not (self._cuzk.up and self.bench.start(*command)):
            yield
        while self.bench.running():
            if time.monotonic() - self.bench.started_at > self._settings.timing.benchmark:
                self.bench.stop("it takes too long")
            yield
        return hourly_rate(self.bench.tail)


def _usage(folder: Path) -> tuple[int, float]:
    """The folder's bytes on disk and its last write. Blocks are counted, since parallel downloads make sparse files."""
    size, written = 0, 0.0
    for path in folder.rglob("*"):
        with suppress(OSError):
            stat = path.stat()
            size, written = size + stat.st_blocks * 512, max(written, stat.st_mtime)
    return size, written
