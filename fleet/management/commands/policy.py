import json
from typing import Any

from django.core.management import CommandError, CommandParser

from fleet.gate import policy_changes
from fleet.management.terminal import AUTHOR, OrderCommand
from fleet.models import current_policy
from fleet.rules.policy import PolicyError, parse_filter
from fleet.stages import describe


class Command(OrderCommand):
    help = "Show the policy, or set parts of it. All the changes are made, or none."
    requires_system_checks = "__all__"

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("changes", nargs="*", metavar="key=value", help="lists are comma-separated")
        parser.add_argument("--json", action="store_true", dest="as_json", help="print one JSON object")

    def handle(self, *args: Any, changes: list[str], as_json: bool, **options: Any) -> None:
        if malformed := [change for change in changes if "=" not in change]:
            hint = "Write key=value, and quote a value that has spaces."
            raise CommandError(f"{malformed[0][:60]!r} is not a change. {hint}", returncode=2)
        pairs = (change.partition("=") for change in changes)
        values = {key.strip().lower().replace("-", "_"): value for key, _, value in pairs}
        policy = policy_changes.change(self._confirmed(values), AUTHOR) if values else current_policy()
        for warning in parse_filter(policy.offer_filter).warnings:
            self.stderr.write(f"offer_filter: {warning}")
        if as_json:
            self.stdout.write(json.dumps(policy.model_dump(mode="json")))
        else:
            self.stdout.write("\n".join(f"{name}={text}" for name, text in policy.as_text().items()))

    def _confirmed(self, values: dict[str, str]) -> dict[str, Any]:
        """Show the effect, and return the changes that the operator wants."""
        try:
            preview = policy_changes.preview(values)
        except PolicyError:
            return values  # The change refuses them.
        except Exception as error:  # A damaged table must not keep an operator from lowering a limit.
            self.stderr.write(f"Its effect cannot be shown: {describe(error)}")
            return values
        instead = preview.effect.instead
        for sentence in [*preview.effect.sentences, *([instead.text] if instead and self.attended else [])]:
            self.stderr.write(sentence, str)
        if preview.removes and not self.confirm("Make the change?", "shrink" if instead else "") and instead:
            return instead.changes
        return values
