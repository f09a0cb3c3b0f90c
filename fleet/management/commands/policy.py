import json
from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser

from fleet import clock, snapshot
from fleet.gate import policy_changes
from fleet.models import current_policy
from fleet.operator.input_checks import Invalid
from fleet.rules.limits import Commitment
from fleet.rules.policy import parse_filter


class Command(BaseCommand):
    help = "Show the policy, or set parts of it. All the changes are made, or none."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("changes", nargs="*", metavar="key=value", help="lists are comma-separated")
        parser.add_argument("--json", action="store_true", dest="as_json", help="print one JSON object")

    def handle(self, *args: Any, changes: list[str], as_json: bool, **options: Any) -> None:
        if malformed := [change for change in changes if "=" not in change]:
            hint = "Write key=value, and quote a value that has spaces."
            raise CommandError(f"{malformed[0][:60]!r} is not a change. {hint}", returncode=2)
        pairs = (change.partition("=") for change in changes)
        values = {key.strip().lower().replace("-", "_"): value for key, _, value in pairs}
        try:
            policy = policy_changes.change(values, "command line") if values else current_policy()
        except Invalid as error:
            raise CommandError(str(error), returncode=2) from None
        for warning in parse_filter(policy.offer_filter).warnings:
            self.stderr.write(f"offer_filter: {warning}")
        if values and (breach := Commitment.of(state := snapshot.load(clock.now())).breach(state)):
            self.stderr.write(f"Now {breach}. In mode auto, instances are shed until that ends, even the last.")
        if as_json:
            self.stdout.write(json.dumps(policy.model_dump(mode="json")))
        else:
            self.stdout.write("\n".join(f"{name}={text}" for name, text in policy.as_text().items()))
