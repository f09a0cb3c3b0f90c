import re

import httpx
import pytest

from tests.support.command import proofherd, running, wait_for


def test_the_demo_opens_with_history_and_beat_goes_on_managing_the_fleet(tmp_path):
    log, scratch = tmp_path / "log", tmp_path / "scratch"
    scratch.mkdir()
    arguments = ("demo", "--port", "0", "--days", "0.2", "--speed", "60")
    with running(*arguments, home=tmp_path / "home", log=log, TMPDIR=str(scratch)) as process:
        wait_for(lambda: "Ctrl-C" in log.read_text() or process.poll() is not None, log.read_text)
        said = log.read_text()
        assert "rules alone" in said
        assert "simulated" in said
        address, username, password = re.findall(r"^  (?:Address|Username|Password) +(\S+)$", said, re.M)
        with httpx.Client(base_url=address, follow_redirects=True, trust_env=False, timeout=60) as browser:
            browser.get("/")
            login = {"username": username, "password": password, "csrfmiddlewaretoken": browser.cookies["csrftoken"]}
            page = browser.post("/login", data=login).text
            for text in ("rules alone", "auto mode", "Launch instance", "per 1,000 proofs in the last day"):
                assert text in page

            [hold] = browser.get("/api/agent/holds").json()
            held = hold["step"].removeprefix("remove instance ")
            assert hold["dollars"] > 0
            assert browser.get(f"/api/instances/{held}/diagnoses").json()
            assert "Proofs completed" in browser.get(f"/instances/{held}/log").text
            assert float(browser.get("/api/earnings?by=day").json()["items"][0]["fil"]) > 0
            assert "max_dph" in browser.get("/schedule").text

            def last(field):
                return re.search(rf'field-{field}.*?datetime="(.+?)"', browser.get("/admin/fleet/status/").text)[1]

            def advance(field):
                before = last(field)
                wait_for(lambda: last(field) != before, log.read_text)

            for field in ("cycled_at", "cycled_at", "listed_at", "read_at"):
                advance(field)
    assert process.returncode == 0
    assert "Traceback" not in log.read_text()
    assert not list(scratch.glob("proofherd-*"))
    assert not (tmp_path / "home").exists()


@pytest.mark.parametrize(("option", "value"), [("--speed", "0"), ("--days", "nan")])
def test_an_option_out_of_range_is_refused_in_one_line(tmp_path, option, value):
    result = proofherd("demo", "--port", "0", option, value, home=tmp_path / "home")
    assert result.returncode == 2
    assert result.stderr.startswith(f"proofherd: {option} must be from")
    assert result.stderr.count("\n") == 1
