from django.db import OperationalError, connection


def test_the_api_docs_render_from_our_own_server_alone(live_server, console):
    page, fetched = console, []
    page.on("request", lambda request: fetched.append(request.url))
    page.goto(f"{live_server.url}/api/docs")
    assert "Proofherd" in page.inner_text(".info .title")
    assert [url for url in fetched if not url.startswith((live_server.url, "data:"))] == []


def test_healthz_fails_when_the_database_does(client, db):
    def fail(*args):
        raise OperationalError("disk I/O error")

    assert client.get("/healthz").status_code == 200
    with connection.execute_wrapper(fail):
        assert client.get("/healthz").status_code == 503


def test_an_unknown_host_name_is_refused(client, db):
    assert client.get("/healthz", headers={"host": "other.example"}).status_code == 400
