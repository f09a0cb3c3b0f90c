"""The `proofherd` command: Django's manage.py, with short help and one-line errors."""

import os
import sys
from typing import NoReturn

from proofherd import __version__

HELP = """\
Proofherd rents Vast.ai GPUs to compute proofs for a Curio cluster.

usage: proofherd COMMAND [options]

  demo [--port N] [--speed X]        Watch it manage a simulated fleet; needs no settings
  quote [--rate N] [--json]          Show what it would rent now, and the cost; needs only VAST_API_KEY
  serve [--port N] [--host H]        Migrate, then run the web server, Celery workers, beat and nodes
        [--only PART]                Run web, worker, beat or nodes; --worker-port N serves the workers' routes apart
  nodes                              Keep each dedicated rental's SSH link and Curio node, on this host
  health [worker|beat]               Exit 0 if the workers and beat on this home are at work
  doctor                             Check each setting and connection, and say how to mend what fails
  migrate                            Create a new home, or bring its database up to date
  first_login [--address URL]        Print the one-time link that makes the first operator
  createsuperuser                    Add a login
  token NAME --role operator|viewer  Print a new API token
  policy [key=value ...]             Show or set the policy
  halt [--now] [--destroy]           Stop every instance, after a drain unless --now, and keep them stopped
       [--until T]                   Resume by itself at T: 2h, "tomorrow 9:00" (UTC), or ISO 8601
  resume                             End a halt, or let our nodes take own sectors again
  account [--move]                   Show the fleet's Vast.ai account, or move it to the key's
  monitor                            Run one monitor pass
  cycle [--json]                     Run one monitor pass and one cycle
  statement [YYYY-MM] [--json]       Show a month's money, from opening to closing credit
  import_legacy FILE [--dry-run]     Bring in the Go manager's state.db
  backup FILE                        Save all of Proofherd's data
  restore FILE                       Load a backup into an empty database, SQLite or PostgreSQL
  bench [--json]                     Measure the rules on the simulator
  eval                               Measure the model on the simulator

`proofherd COMMAND --help` lists a command's options. Django's own commands work too: `proofherd help --commands`.
Settings come from the environment, or from .env in PROOFHERD_HOME (default ~/.proofherd).
Exit status: 0 done, 1 failed, 2 bad settings or usage.
"""
BAD_SETTINGS = 2
INTERRUPTED = 130
SIMULATED = {"demo": "sim.settings", "eval": "sim.settings", "bench": "proofherd.settings"}
# These commands read our tables. The others migrate first, report on the database themselves, or do not need it.
NEED_TABLES = {
    "cycle", "monitor", "policy", "token", "statement", "import_legacy", "quote", "halt", "resume", "account",
    "nodes", "first_login", "createsuperuser", "changepassword", "runserver", "dumpdata", "loaddata", "clearsessions",
}  # fmt: skip
LAST_RESORTS = ("halt", "monitor", "cycle")  # These can stop instances with a database that can only be read.


def main() -> None:
    arguments = sys.argv[1:]
    if arguments in ([], ["help"], ["-h"], ["--help"]):
        print(HELP, end="")
    elif arguments in (["version"], ["--version"]):
        print(__version__)
    else:
        _run(arguments)


def _run(arguments: list[str]) -> None:
    from django.core.exceptions import ImproperlyConfigured
    from django.db import DatabaseError

    from proofherd.db import database

    if arguments[0] == "help" and not arguments[1].startswith("-"):
        arguments = [arguments[1], "--help"]
    try:
        _choose_settings(arguments[0])
        _execute(arguments)
    except ImproperlyConfigured as error:
        _refuse(str(error))
    except DatabaseError as error:
        if problem := database.explain(error):
            _refuse(problem)
        raise
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)


def _choose_settings(command: str) -> None:
    from proofherd.config import environment

    if module := SIMULATED.get(command):
        environment.isolate(keep=environment.MODEL_VARIABLES)
        os.environ["DJANGO_SETTINGS_MODULE"] = module
    else:
        os.environ.setdefault("DJANGO_SETTINGS_MODULE", "proofherd.settings")


def _execute(arguments: list[str]) -> None:
    import django
    from django.core.management import execute_from_command_line, get_commands

    django.setup()  # Django's own launcher would swallow a settings error, and call our commands unknown.
    from fleet import read_only
    from proofherd.db import database

    command = arguments[0]
    if command != "help" and command not in get_commands():
        _refuse(f"There is no command {command!r}. See `proofherd --help`.")
    if command in LAST_RESORTS:
        with read_only.if_need_be():
            if not database.problem():
                execute_from_command_line(["proofherd", *arguments])
                return
    if command in NEED_TABLES and not {"-h", "--help"} & set(arguments):
        _require_tables(command)
    execute_from_command_line(["proofherd", *arguments])


def _require_tables(command: str) -> None:
    from django.db import connection

    from proofherd.db import database

    # A quote may be someone's first command, so it makes a new home. It never upgrades a home, which may be in use.
    if command == "quote" and "fleet_status" not in connection.introspection.table_names():
        from proofherd.management.commands.serve import migrate_in_turn

        migrate_in_turn()
    if problem := database.problem():
        _refuse(problem)


def _refuse(message: str) -> NoReturn:
    from fleet.scrub import scrub, secrets_in

    print("proofherd:", " ".join(scrub(message, secrets_in(os.environ)).split()), file=sys.stderr)
    sys.exit(BAD_SETTINGS)
