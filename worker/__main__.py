"""`python3 -m worker`. It exits with 0 when told to end, or when another supervisor is running."""

import fcntl
import os
import signal

from worker.children import end_leftovers
from worker.colocated import Colocated
from worker.dedicated import Dedicated
from worker.logs import Log
from worker.settings import Settings


def main() -> None:
    settings = Settings(os.environ)
    logs, logins = settings.root / "var/log", settings.root / "etc/environment"
    for folder in (settings.home, logs):
        folder.mkdir(parents=True, exist_ok=True)
    with open(settings.home / "supervisor.pid", "a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            print("A supervisor is running already.")
            return
        signals: list[int] = []
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda received, _: signals.append(received))
        lock.truncate(0)
        print(os.getpid(), file=lock, flush=True)
        end_leftovers(settings.home)
        log = Log(logs / "proofherd.log", os.environ)
        try:
            logins.write_text(settings.for_logins(logins.read_text() if logins.exists() else ""))
        except (OSError, UnicodeError) as error:
            log.write(f"SSH logins will not see the settings: {error}")
        (Dedicated if settings.dedicated else Colocated)(settings, log).run(lambda: bool(signals))


if __name__ == "__main__":
    main()
