import pytest
import sniffio

import curio  # noqa: F401 (being imported is what makes sniffio ask)


def test_sniffio_does_not_take_us_for_the_async_library():
    with pytest.raises(sniffio.AsyncLibraryNotFoundError):
        sniffio.current_async_library()
