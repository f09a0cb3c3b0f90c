import pytest
from django.core.wsgi import get_wsgi_application
from django.test import override_settings

from proofherd.doctor import reach
from proofherd.web import worker_port
from sim import wire
from tests.support.loopback import free_port


@pytest.mark.parametrize(
    ("url", "status"),
    [("", "warning"), ("https://10.0.0.5", "warning"), ("http://a.example", "warning"), ("https://a.example", "ok")],
)
def test_a_public_url_that_workers_cannot_safely_reach_gets_a_warning(settings, url, status):
    settings.PUBLIC_URL = url
    assert reach.public_url()[0] == status


def test_only_this_proofherd_passes_for_it(db, settings):
    site = worker_port.narrowed(get_wsgi_application())

    def another_home(environ, start_response):
        with override_settings(SECRET_KEY="another home's"):
            return site(environ, start_response)

    def verdict(app):
        with wire.serve(app) as settings.PUBLIC_URL:
            return " ".join(reach.reports())

    assert verdict(site).startswith("ok")
    assert "HTTP 401, not as this Proofherd" in verdict(another_home)
    assert "Authorization" in verdict(lambda environ, start: site(environ | {"HTTP_AUTHORIZATION": ""}, start))
    assert "HTTP 200" in verdict(wire.wsgi_app(lambda request: wire.Reply("Welcome")))
    assert "redirects" in verdict(wire.wsgi_app(lambda request: wire.Reply("", 301, {"Location": "/"})))
    settings.PUBLIC_URL = f"http://127.0.0.1:{free_port()}"
    assert "does not answer" in reach.reports()[1]
    settings.PUBLIC_URL = "https://herd.example.com"
    assert "a name for examples" in reach.reports()[1]
