import pytest

from tests.proofherd.test_serve import REQUIRED
from tests.support.command import proofherd


def line_on(subject, done):
    (line,) = (line for line in done.stdout.splitlines() if line[13:].startswith(subject))
    return line


def test_on_a_bare_machine_it_lists_all_that_is_missing_and_exits_2(tmp_path):
    done = proofherd("doctor", home=tmp_path / "home")
    assert done.returncode == 2
    assert "VAST_API_KEY" in line_on("Settings", done)
    assert "proofherd migrate" in line_on("Database", done)
    assert line_on("Vast.ai", done).startswith("skipped")
    assert len(done.stderr.splitlines()) == 1


def test_it_says_how_to_mend_each_failure_and_exits_1(tmp_path):
    home = tmp_path / "home"
    assert proofherd("migrate", home=home).returncode == 0
    wrong = {"REDIS_URL": "redis://:planted-redis@127.0.0.1:1", "PROOFHERD_MODEL": "no-such-model"}
    done = proofherd("doctor", home=home, **REQUIRED, **wrong)
    assert done.returncode == 1, done.stderr
    mends = {
        "Broker": "REDIS_URL",
        "Vast.ai": "VAST_URL",
        "Curio": "CURIO_DB_URL",
        "Policy": "proofherd policy image=",
        "Model": "provider/name",
    }
    for subject, mend in mends.items():
        assert line_on(subject, done).startswith("failed")
        assert mend in line_on(subject, done)
    assert "planted" not in done.stdout + done.stderr


@pytest.mark.django_db
@pytest.mark.parametrize(
    ("url", "status"),
    [("", "warning"), ("https://10.0.0.5", "warning"), ("http://a.example", "warning"), ("https://a.example", "ok")],
)
def test_a_public_url_that_workers_cannot_safely_reach_gets_a_warning(settings, url, status):
    from proofherd.doctor import examine

    settings.PUBLIC_URL = url
    assert {finding.subject: finding.status for finding in examine()}["Public URL"] == status
