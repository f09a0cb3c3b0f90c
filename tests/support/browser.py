"""`page`: a Playwright page in the system's Chromium, which can resolve no name but loopback's."""

import os
import shutil
from contextlib import contextmanager

import pytest

PATIENCE_MS = 30_000  # As long as Playwright's actions wait; its assertions would give up after 5 s.
PROGRAMS = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1",
]


@pytest.fixture
def page(monkeypatch):
    """A breach of the content security policy fails the test."""
    program = next(filter(None, map(shutil.which, PROGRAMS)), None)
    if not program:
        pytest.skip("Needs Chromium or Chrome on PATH: `apt install chromium`")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PATIENCE_MS)
    # Playwright keeps an event loop running in this thread, and Django would refuse queries under it.
    monkeypatch.setitem(os.environ, "DJANGO_ALLOW_ASYNC_UNSAFE", "true")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=FLAGS)
        page, violations = browser.new_page(), []
        page.violations = violations
        # No fade ends by itself, so a check that races one fails on every run instead of now and then.
        page.context.new_cdp_session(page).send("Animation.setPlaybackRate", {"playbackRate": 0})
        page.context.on("console", lambda line: "Content Security Policy" in line.text and violations.append(line.text))
        yield page
        browser.close()
    assert violations == []


@pytest.fixture
def visit(page, live_server, admin_user, client):
    """visit(path) opens a page as the operator `admin`. Unlike `console`, it lets requests fail."""
    client.force_login(admin_user)
    page.context.add_cookies([{"name": n, "value": c.value, "url": live_server.url} for n, c in client.cookies.items()])
    errors = []
    page.on("pageerror", lambda error: errors.append(str(error)))
    yield lambda path: page.goto(live_server.url + path)
    assert errors == []


@pytest.fixture
def console(page, live_server, django_user_model):
    """The page, logged in to the real server as an operator. A console error or a request elsewhere fails the test."""
    problems, own = [], (live_server.url, "data:")
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("request", lambda request: request.url.startswith(own) or problems.append(request.url))
    django_user_model.objects.create_superuser("operator", password="a test's password")
    page.goto(f"{live_server.url}/login")
    page.get_by_label("Username").fill("operator")
    page.get_by_label("Password").fill("a test's password")
    page.keyboard.press("Enter")
    page.wait_for_url(f"{live_server.url}/")
    yield page
    assert problems == []


def assert_usable(page):
    """No serious axe finding, light or dark, and nothing wider than a phone."""
    from axe_playwright_python.sync_playwright import Axe

    for scheme, width in (("dark", 390), ("light", 1280)):
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 844})
        # The admin's links fade to the new scheme's colour, and axe would judge them on the way.
        page.evaluate("document.getAnimations().forEach(fade => fade instanceof CSSTransition && fade.finish())")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        # Without preload, which would copy the admin's imported style sheets into inline ones.
        found = Axe().run(page, options={"resultTypes": ["violations"], "preload": False})
        serious = [v for v in found.response["violations"] if v["impact"] in ("serious", "critical")]
        assert [(v["id"], [node["html"][:120] for node in v["nodes"][:3]]) for v in serious] == []


def log_in(page, name="admin", password="password"):
    """On the login page. The defaults are those of the `admin_user` fixture."""
    page.get_by_label("Username").fill(name)
    page.get_by_label("Password").fill(password)
    page.keyboard.press("Enter")


def refresh(page):
    """Every live region asks for its content now."""
    page.evaluate("htmx.trigger(document.body, 'changed')")


@contextmanager
def held(page, url, start):
    """Holds back the request to `url` that `start()` causes, until the block ends."""
    routes = []

    def hold_the_first(route):
        routes.append(route)
        if len(routes) > 1:
            route.fallback()

    page.route(url, hold_the_first)
    with page.expect_request(url):
        start()
    while not routes:
        page.evaluate("0")  # Playwright calls a route's handler only during one of its own calls.
    yield
    with page.expect_event("requestfinished", lambda request: request == routes[0].request):
        routes[0].continue_()
    page.evaluate("new Promise(requestAnimationFrame)")
