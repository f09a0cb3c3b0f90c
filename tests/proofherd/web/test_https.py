import re

import httpx
import pytest

from proofherd.web import https
from tests.support.command import PATIENCE_SECONDS, proofherd, running, wait_for

PUBLIC, CONSOLE = "https://workers.example", "https://console.example:8443"
URLS = {"PROOFHERD_PUBLIC_URL": "HTTPS://Workers.Example:443/", "PROOFHERD_CONSOLE_URL": CONSOLE}
LOGIN = {"username": "ada", "password": "a test's password"}


def test_djangos_deployment_check_is_clean_behind_tls(tmp_path):
    done = proofherd("check", "--deploy", "--fail-level", "WARNING", home=tmp_path / "h", PROOFHERD_PUBLIC_URL=PUBLIC)
    assert (done.returncode, done.stdout.strip()) == (0, "System check identified no issues (0 silenced).")


def test_the_real_server_serves_the_proxy_a_tunnel_and_a_health_check_at_once(tmp_path):
    log = tmp_path / "log"
    with running("serve", "--port", "0", "--only", "web", home=tmp_path / "home", log=log, **URLS):
        address, code = wait_for(lambda: re.findall(r"(http://\S+)/setup/first#(\w+)", log.read_text()), log.read_text)[
            0
        ]
        with httpx.Client(base_url=address, trust_env=False, timeout=PATIENCE_SECONDS) as tunnel:
            assert tunnel.get("/healthz").status_code == 200
            form = {"csrfmiddlewaretoken": tunnel.get("/setup/first").cookies["csrftoken"], "code": code}
            form |= {"username": "ada", "password1": LOGIN["password"], "password2": LOGIN["password"]}
            home = tunnel.post("/setup/first", data=form, headers={"Origin": address}, follow_redirects=True)
            assert (str(home.url), "Strict-Transport-Security" in home.headers) == (f"{address}/", False)

        def proxied(method, path, host="console.example:8443", headers=(), **options):
            return httpx.request(
                method,
                address + path,
                headers={"Host": host, **dict(headers)},
                trust_env=False,
                timeout=PATIENCE_SECONDS,
                **options,
            )

        for headers in ({}, {"X-Forwarded-Proto": "https"}):
            page = proxied("GET", "/login", headers=headers)
            assert (page.status_code, page.headers["Strict-Transport-Security"][:15]) == (200, "max-age=2592000")
        token = re.search(r"csrftoken=(\w+).*Secure", page.headers["Set-Cookie"])[1]
        for origin, status in (("https://other.example", 403), (CONSOLE, 302)):
            headers = {"Origin": origin, "Cookie": f"csrftoken={token}", "X-CSRFToken": token}
            done = proxied("POST", "/login", headers=headers, data=LOGIN)
            assert done.status_code == status
        assert ["; Secure" in cookie for cookie in done.headers.get_list("Set-Cookie")] == [True] * 3
        assert proxied("POST", "/heartbeat", "workers.example").status_code == 401
        assert proxied("GET", "/login", "other.example").status_code == 400
        assert proxied("GET", "/login", headers={"X-Forwarded-Proto": "http"}).headers["Location"] == f"{CONSOLE}/login"
        past_the_proxy = f"console.example:{address.rpartition(':')[2]}"
        assert proxied("GET", "/login", past_the_proxy).headers["Location"] == f"{CONSOLE}/login"
        assert proxied("GET", "/healthz", past_the_proxy).status_code == 200


@pytest.mark.parametrize(
    ("host", "headers", "way"),
    [
        ("herd.example", {"X-Forwarded-Proto": "http"}, "redirect"),
        ("herd.example:443", {}, "tls"),
        ("127.0.0.1:8000", {"X-Forwarded-Proto": "https"}, "tls"),  # a proxy that rewrites the host
        ("127.0.0.1:8000", {"Origin": "https://herd.example"}, "tls"),
        ("localhost:9000", {}, "plain"),
        ("10.0.0.5:8000", {}, "plain"),
        ("herd.example:8001", {}, "plain"),
    ],
)
def test_only_a_request_known_to_have_gone_round_tls_is_redirected(rf, settings, host, headers, way):
    settings.ALLOWED_HOSTS, settings.CSRF_TRUSTED_ORIGINS = ["*"], ["https://herd.example", "http://herd.example:8001"]
    assert https._way_in(rf.get("/", headers={"Host": host, **headers}, SERVER_PORT="8001")) == way
