import logging

from fleet.scrub import secrets_in
from proofherd import logs


def test_logs_hide_secrets_in_arguments_and_tracebacks():
    env = {"VAST_API_KEY": "planted-1", "CURIO_DB_URL": "postgres://me:planted%402@db/x", "PROOFHERD_MODEL": "visible"}
    error = ValueError("planted@2 Bearer planted-3 /x?api_key=planted-4 redis://:planted-5@db")
    record = logging.makeLogRecord({"msg": "visible %s", "args": ("planted-1",), "exc_info": (ValueError, error, None)})
    assert logs.ScrubbingFormatter(secrets_in(env)).format(record) == (
        "visible [hidden]\nValueError: [hidden] Bearer [hidden] /x?api_key=[hidden] redis://:[hidden]@db"
    )
