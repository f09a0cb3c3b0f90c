"""The Unix sockets in a rental's folder, which lead to its cuzk."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

LINK_SOCKET = "link.sock"  # ssh's end of the forward to cuzk
# gRPC runs on HTTP/2, where each side greets the other with this frame.
SETTINGS_FRAME = bytes.fromhex("000000040000000000")


@contextmanager
def address(folder: Path, name: str) -> Iterator[str]:
    """A short path to the socket in this folder, since a socket's path may have only about 100 characters."""
    opened = os.open(folder, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{opened}/{name}"
    finally:
        os.close(opened)
