import logging

from fleet.models import LogLine
from fleet.scrub import scrub, secrets_in
from proofherd.config import logs


def test_a_registrys_password_is_hidden_alone_and_its_name_is_not():
    for given in ("-p open.sesame", "-popen.sesame", "--password='open.sesame'"):
        secrets = secrets_in({"PROOFHERD_IMAGE_LOGIN": f"-u puller {given} ghcr.io"})
        assert scrub("ghcr.io refused open.sesame", secrets) == "ghcr.io refused [hidden]"


def test_logs_hide_secrets_in_arguments_and_tracebacks():
    env = {"VAST_API_KEY": "planted-1", "CURIO_DB_URL": "postgres://me:planted%402@db/x", "PROOFHERD_MODEL": "visible"}
    error = ValueError("planted@2 Bearer planted-3 /x?api_key=planted-4 redis://:planted-5@db")
    record = logging.makeLogRecord({"msg": "visible %s", "args": ("planted-1",), "exc_info": (ValueError, error, None)})
    assert logs.ScrubbingFormatter(secrets_in(env)).format(record) == (
        "visible [hidden]\nValueError: [hidden] Bearer [hidden] /x?api_key=[hidden] redis://:[hidden]@db"
    )


def test_a_default_password_is_hidden_in_an_address_and_left_alone_in_prose():
    address = "postgres://yugabyte:yugabyte@db/x"
    hidden = scrub(f"Restart yugabyte at {address}", secrets_in({"CURIO_DB_URL": address}))
    assert hidden == "Restart yugabyte at postgres://yugabyte:[hidden]@db/x"


def test_a_strangers_bad_request_is_not_stored(client, transactional_db):
    assert client.get("/healthz", headers={"Host": "scanner.example"}).status_code == 400
    logging.getLogger("fleet").info("Ours.")
    assert [LogLine.objects.filter(text__contains=words).exists() for words in ("scanner", "Ours.")] == [False, True]


def test_our_own_advice_on_tokens_is_not_taken_for_a_secret(client, db):
    assert "`Authorization: Bearer <token>`" in client.get("/api/status").json()["error"]
