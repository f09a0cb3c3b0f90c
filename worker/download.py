"""Downloads one file, resuming after a failure. The file gets its final name only once it has been checked."""

import errno
import hashlib
import json
import os
import shutil
import urllib.request
from http import HTTPStatus
from http.client import HTTPResponse
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import urljoin

from worker.catalogue import GIB, MIB, File
from worker.settings import Settings

CHUNK_BYTES = MIB // 4
SPARE_BYTES = 128 * MIB  # A disk with no room for the logs and the state would end the supervisor too.


class BadCopy(ValueError):
    pass


class Download:
    def __init__(self, file: File, path: Path, settings: Settings) -> None:
        self.file, self._path, self._settings = file, path, settings
        self._part = path.with_name(f"{path.name}.part")
        self._checked = settings.home / f"{file.digest}.checked"
        self._hash, self._got, self._length = hashlib.blake2b(), 0, file.size
        self.problem = ""  # the last failure, cleared when more of the file arrives
        self.held = path.is_file() and (self._checked.exists() or not file.digest)

    @property
    def share(self) -> float:
        return 1.0 if self.held else self._got / (max(self._length, self._got) + 1)

    def attempt(self) -> None:
        """Try to finish the download. Raises one of web.FAILURES, and the next attempt resumes where this one ended."""
        copy = self._path if self._path.exists() else self._part  # A copy that the image brings is checked too.
        if copy == self._part:
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.touch()
        with copy.open("rb") as old:
            if old.seek(0, os.SEEK_END) < self._got:  # Someone has deleted the partial file, perhaps to make room.
                self._hash, self._got = hashlib.blake2b(), 0
            old.seek(self._got)
            while chunk := old.read(CHUNK_BYTES):
                self._count(chunk)
        if copy == self._part:
            self._fetch_the_rest()
        if not self._is_sound(copy):
            self._discard(copy)
            raise BadCopy("it failed its check, and was thrown away")
        copy.replace(self._path)
        if self.file.digest:
            self._checked.touch()
        self.held, self.problem = True, ""

    def _fetch_the_rest(self) -> None:
        # This request carries no secret, so it may follow a redirect.
        headers = {"User-Agent": "proofherd-worker"} | ({"Range": f"bytes={self._got}-"} if self._got else {})
        request = urllib.request.Request(urljoin(self._settings.gateway, self.file.source), headers=headers)
        try:
            with urllib.request.urlopen(request, timeout=self._settings.timing.gateway_silent) as reply:
                self._receive(reply)
        except HTTPError as refusal:
            with refusal:
                # A range past the end means that we have the whole file.
                if refusal.code != HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                    raise

    def _receive(self, reply: HTTPResponse) -> None:
        if reply.status != HTTPStatus.PARTIAL_CONTENT:
            self._discard(self._part)
        if reply.length is not None:
            self._length = self._got + reply.length
            needed, free = reply.length + SPARE_BYTES, shutil.disk_usage(self._part.parent).free
            if needed > free:
                raise OSError(errno.ENOSPC, f"it needs {needed / GIB:.1f} GiB more, and {free / GIB:.1f} GiB are free")
        with self._part.open("ab") as part:
            while chunk := reply.read(CHUNK_BYTES):
                part.write(chunk)
                part.flush()  # Flush before counting, in case the disk refuses the chunk.
                self._count(chunk)
                self.problem = ""
            os.fsync(part.fileno())
        if reply.length:
            raise OSError("the connection was cut")

    def _count(self, chunk: bytes) -> None:
        """Hash the chunk as it arrives, which spares a second pass over tens of GiB."""
        self._hash.update(chunk)
        self._got += len(chunk)

    def _discard(self, copy: Path) -> None:
        copy.unlink()
        self._hash, self._got = hashlib.blake2b(), 0

    def _is_sound(self, copy: Path) -> bool:
        if self.file.digest:
            return self._hash.hexdigest()[:32] == self.file.digest
        try:
            return isinstance(json.loads(copy.read_bytes()), dict)
        except ValueError:
            return False
