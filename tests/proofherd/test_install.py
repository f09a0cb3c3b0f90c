"""What an operator installs: the wheel, the git URL, and the example files."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from proofherd import __version__
from proofherd.config import environment
from tests.support.command import clean_env, proofherd, wait_for

ROOT = Path(__file__).resolve().parents[2]
PACKAGES = {"agent", "curio", "fleet", "proofherd", "sim", "templates", "vast", "worker"}
COMPOSE_ONLY = {"POSTGRES_PASSWORD", "CONSOLE_PORT", "WORKER_PORT"}
FIND_THE_FILE = {"PROOFHERD_HOME", "PROOFHERD_ENV_FILE"}
PAGES = ("/", "/admin/", "/api/docs", "/api/openapi.json", "/activity", "/setup")


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def source(tmp_path):
    """A copy of the project, so that a build leaves nothing in the checkout."""
    ignored = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "dist")
    return shutil.copytree(ROOT, tmp_path / "source", ignore=ignored)


def build_wheel(source):
    run(sys.executable, "-c", "from setuptools import build_meta; build_meta.build_wheel('dist')", cwd=source)
    (wheel,) = source.glob("dist/*.whl")
    return wheel


def test_the_wheel_holds_every_file_of_our_packages_and_nothing_else(source):
    files = (path for name in PACKAGES for path in (source / name).rglob("*") if path.is_file())
    wanted = {path.relative_to(source).as_posix() for path in files}
    assert {"sim/evals/smollm2.jinja", "worker/Dockerfile", "worker/entrypoint.sh", "templates/base.html"} <= wanted
    with zipfile.ZipFile(build_wheel(source)) as wheel:
        held = {name for name in wheel.namelist() if not name.startswith(f"proofherd-{__version__}.dist-info/")}
    assert held == wanted


def test_the_image_is_built_from_those_packages_and_no_settings_file():
    lines = [line for line in (ROOT / ".dockerignore").read_text().splitlines() if not line.startswith("#")]
    assert lines[0] == "*"
    let_in = {line[1:] for line in lines if line.startswith("!")}
    assert let_in == {*PACKAGES, "LICENSE", "pyproject.toml", "requirements.txt"}


def test_the_example_settings_the_manual_and_the_code_name_the_same_variables():
    def names(pattern, file):
        found = re.findall(pattern, (ROOT / file).read_text(), re.M)
        return {re.sub(r"^(PROOFHERD_(?:WORKER|NODE)_).*", r"\1X", name) for name in found}

    manual = names(r"^\| `([A-Z_]+)` \|", "docs/install.md")
    read = names(r'\b_env(?:, |\.get\()"(\w+)"(?!:)', "proofherd/settings.py")
    read_by_parsers = {"DATABASE_URL", "REDIS_URL", "CURIO_DB_URL", "PROOFHERD_SECRET_KEY"}
    read_by_parsers |= {"PROOFHERD_WORKER_X", "PROOFHERD_NODE_X"}
    assert manual == read | read_by_parsers | FIND_THE_FILE | COMPOSE_ONLY
    assert names(r"^#?([A-Z_]+)=", ".env.example") == manual - FIND_THE_FILE
    assert names(r"\$\{(\w+)", "docker-compose.yml") == COMPOSE_ONLY


@pytest.mark.parametrize("uncommented", [False, True])
def test_the_example_settings_load_and_hold_no_secret(tmp_path, uncommented):
    file = tmp_path / "settings"
    file.write_text(re.sub(r"(?m)^#(?=[A-Z_]+=)", "" if uncommented else "#", (ROOT / ".env.example").read_text()))
    assert not [name for name, value in environment.read_file(file).items() if value and re.search("KEY|PASS", name)]
    done = proofherd("diffsettings", home=tmp_path / "home", PROOFHERD_ENV_FILE=str(file))
    assert done.returncode == 0, done.stderr
    assert ("MODEL_WINDOW = 32768" in done.stdout) == uncommented


@contextmanager
def visiting(program, *arguments, folder):
    """Yields a browser's session, and what the command has printed once it is ready."""
    folder.mkdir()
    log, env = folder / "log", clean_env(folder / "home")
    with (
        open(log, "w") as output,
        subprocess.Popen([program, *arguments], cwd=folder, env=env, stdout=output, stderr=output) as process,
    ):
        try:
            wait_for(lambda: re.search("deletes its data|setup/first", log.read_text()), log.read_text)
            address = re.search(r"http://127\.0\.0\.1:\d+", log.read_text())[0]
            with httpx.Client(base_url=address, follow_redirects=True, trust_env=False, timeout=60) as browser:
                yield browser, log.read_text()
        finally:
            process.terminate()
    assert (process.returncode, "Traceback" in log.read_text()) == (0, False), log.read_text()


def look_around(browser, username, password):
    browser.get("/login")
    login = {"username": username, "password": password, "csrfmiddlewaretoken": browser.cookies["csrftoken"]}
    browser.post("/login", data=login)
    assets = set()
    for path in PAGES:
        page = browser.get(path)
        assert (page.status_code, page.url.path) == (200, path)
        assets |= set(re.findall(r'(?:src|href)="(/static/[^"]+)"', page.text))
    for kind in ("admin/css/base.css", "htmx", "swagger-ui-bundle.js", "proofherd.css"):
        assert any(kind in asset for asset in assets), kind
    for asset in assets:
        assert browser.get(asset).status_code == 200, asset
    missing = browser.get("/no-such-page")
    assert (missing.status_code, "URLconf" in missing.text) == (404, False)  # DEBUG would list the routes.


@pytest.mark.slow
@pytest.mark.parametrize("route", ["wheel", "git"])
def test_installed_outside_the_checkout_it_runs_the_demo_and_serves(tmp_path, source, route):
    """It needs a package index. The wheel gets our pinned versions, as the image does, and git gets the newest."""
    if route == "wheel":
        wanted = ["--constraint", ROOT / "requirements.txt", build_wheel(source)]
    else:
        identity = ("-c", "user.name=test", "-c", "user.email=test@example.com")
        for step in (("init",), ("add", "."), (*identity, "commit", "-m", "Copy")):
            run("git", *step, cwd=source)
        wanted = [f"git+{source.as_uri()}"]
    run(sys.executable, "-m", "venv", tmp_path / "env")
    run(tmp_path / "env/bin/pip", "install", "--no-compile", *wanted, cwd=tmp_path)
    shutil.rmtree(source)
    program = tmp_path / "env/bin/proofherd"

    with visiting(program, "demo", "--port", "0", "--days", "0.1", folder=tmp_path / "demo") as (browser, said):
        look_around(browser, "demo", re.search(r"Password +(\S+)", said)[1])

    with visiting(program, "serve", "--port", "0", folder=tmp_path / "serve") as (browser, said):
        home, password = tmp_path / "serve/home", os.urandom(8).hex()
        env = clean_env(home, DJANGO_SUPERUSER_PASSWORD=password)
        run(program, "createsuperuser", "--noinput", "--username=operator", "--email=operator@example.com", env=env)
        look_around(browser, "operator", password)
        wait_for(lambda: len(list(home.glob("pulse/*"))) == 3)
        assert run(program, "health", env=env) == "ok\n"
