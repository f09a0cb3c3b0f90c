"""The sets of files that we hold, and a thread that fetches the ones that are wanted."""

import errno
import threading
import time
from collections.abc import Iterable
from queue import SimpleQueue

from worker import catalogue, web
from worker.download import BadCopy, Download
from worker.logs import Log
from worker.settings import Settings

MOST_BAD_COPIES = 3  # Each bad copy costs bandwidth.


class Stock:
    def __init__(self, settings: Settings, log: Log) -> None:
        self._settings, self._log = settings, log
        self._sets = {
            name: [
                Download(file, settings.c1 if name == catalogue.BENCH_INPUT else settings.params / file.name, settings)
                for file in files
            ]
            for name, files in catalogue.sets(settings.other_files).items()
        }
        self._wanted: set[str] = set()
        self._queue: SimpleQueue[str] = SimpleQueue()
        threading.Thread(target=self._work, daemon=True).start()

    @property
    def problem(self) -> str:
        return "".join(download.problem for downloads in self._sets.values() for download in downloads)

    def want(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self._wanted:
                self._wanted.add(name)
                self._queue.put(name)

    def holds(self, *names: str) -> bool:
        return all(download.held for name in names for download in self._sets[name])

    def progress(self, *names: str) -> float:
        downloads = [download for name in names for download in self._sets[name]]
        return sum(each.share * each.file.size for each in downloads) / sum(each.file.size for each in downloads)

    def _work(self) -> None:
        while True:
            name = self._queue.get()
            for download in self._sets[name]:
                if not download.held and not self._fetch(download, f"{download.file.name[:32]} ({name})"):
                    return

    def _fetch(self, download: Download, title: str) -> bool:
        """Fetch one file, with retries. Returns False after too many bad copies."""
        timing, delay, bad_copies = self._settings.timing, 0.0, 0
        self._log.write(f"Fetching {title}.")
        while bad_copies < MOST_BAD_COPIES:
            before = download.share
            try:
                download.attempt()
            except web.FAILURES as error:
                bad_copies += isinstance(error, BadCopy)
                download.problem = _explain(error, title)
            else:
                self._log.write(f"{title} is checked.")
                return True
            delay = min(timing.most_backoff, max(timing.backoff, 0 if download.share > before else 2 * delay))
            time.sleep(delay)
        download.problem = f"{title} failed its check {bad_copies} times, so nothing more is fetched."
        return False


def _explain(error: Exception, title: str) -> str:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"The disk is too full for {title}: {error.strerror}. Rent with a larger disk."
    return f"The last attempt to fetch {title} failed: {error}."
