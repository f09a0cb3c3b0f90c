import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from proofherd.config import home


def test_processes_that_start_together_agree_on_one_private_secret_key(tmp_path):
    with ThreadPoolExecutor(16) as pool:
        assert len(set(pool.map(home.prepare, [tmp_path / "home"] * 16))) == 1
    (only,) = (tmp_path / "home").iterdir()
    assert stat.S_IMODE(only.stat().st_mode) == 0o600


@pytest.mark.parametrize(("content", "mode"), [(".env", 0o700), ("holiday.jpg", 0o755)])
def test_an_existing_folder_is_made_private_only_if_it_has_no_other_use(tmp_path, content, mode):
    (tmp_path / content).touch()
    tmp_path.chmod(0o755)
    home.prepare(tmp_path)
    assert stat.S_IMODE(tmp_path.stat().st_mode) == mode
