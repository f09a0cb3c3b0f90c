import json
import re
from typing import Any
from zoneinfo import ZoneInfo

from django.core.management import CommandError, CommandParser
from pydantic_core import to_json

from fleet import clock
from fleet.api.schedule import ScheduledOut, WeekOut
from fleet.gate import policy_changes, scheduling
from fleet.management.terminal import AUTHOR, OrderCommand
from fleet.models import ScheduledChange, current_policy
from fleet.operator import schedule
from fleet.operator.input_checks import Invalid
from fleet.readouts.week import coming_week
from fleet.rules.policy import Policy, PolicyError, parse_filter
from fleet.rules.words import when
from fleet.stages import describe


class Command(OrderCommand):
    help = "Show the policy, or set parts of it, now or on a schedule. All the changes are made, or none."
    requires_system_checks = "__all__"

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("changes", nargs="*", metavar="key=value", help="lists are comma-separated")
        parser.add_argument("--from", dest="start", metavar="T", help="begin then: 'monday 9:00', 2h, ISO 8601")
        parser.add_argument("--until", dest="end", metavar="T", help="end then; times are in time_zone")
        parser.add_argument("--weekly", metavar="W", help="hold only during: Sat-Sun, 'weekdays 22:00-06:00'")
        parser.add_argument("--schedule", action="store_true", help="list the scheduled changes and the coming week")
        parser.add_argument("--cancel", metavar="N", help="cancel the scheduled change with this number")
        parser.add_argument("--json", action="store_true", dest="as_json", help="print one JSON object")

    def handle(self, *args: Any, changes: list[str], as_json: bool, **options: Any) -> None:
        if malformed := [change for change in changes if "=" not in change]:
            hint = "Write key=value, and quote a value that has spaces."
            raise CommandError(f"{malformed[0][:60]!r} is not a change. {hint}", returncode=2)
        pairs = (change.partition("=") for change in changes)
        values = {key.strip().lower().replace("-", "_"): value for key, _, value in pairs}
        timing, listing, number = (
            [options[name] for name in ("start", "end", "weekly")],
            options["schedule"],
            options["cancel"],
        )
        timed = any(text is not None for text in timing)
        if sum((timed or bool(values), listing, number is not None)) > 1:
            raise Invalid("Give a change, --schedule or --cancel, but only one of them.")
        if timed:
            self._schedule(values, timing)
        elif number is not None:
            self._cancel(number)
        elif values:
            policy_changes.change(self._confirmed(values), AUTHOR)
        else:
            policy_changes.catch_up()
        if listing:
            self._list(as_json)
        else:
            self._show(current_policy(), as_json)

    def _show(self, policy: Policy, as_json: bool) -> None:
        for warning in parse_filter(policy.offer_filter).warnings:
            self.stderr.write(f"offer_filter: {warning}")
        if as_json:
            self.stdout.write(json.dumps(policy.model_dump(mode="json")))
        else:
            self.stdout.write("\n".join(f"{name}={text}" for name, text in policy.as_text().items()))

    def _list(self, as_json: bool) -> None:
        week = coming_week(clock.now())
        if as_json:
            rows = schedule.listed().filter(finished_at=None)
            changes = [ScheduledOut.from_orm(row) for row in rows]
            self.stdout.write(to_json({"changes": changes, **dict(WeekOut.of(week))}).decode())
            return
        if not week.entries:
            self.tell("Nothing is scheduled.")
            return
        for change, timing, state, _ in week.entries:
            self.tell(
                f"{change.key}: {change.settings} {timing}, by {change.author}: {state}. {change.problem}".strip()
            )
        self.tell("", f"The coming week, in {week.time_zone}:")
        for stretch in week.stretches:
            values = " ".join(f"{name}={value}" for name, value in stretch.values.items())
            self.tell(f"{when(stretch.start, ZoneInfo(week.time_zone))}  {values}  ({stretch.cause or 'now'})")
        self.tell(*week.troubles)

    def _schedule(self, values: dict[str, str], timing: list[str | None]) -> None:
        if any(text is not None and not text.strip() for text in timing):  # A script's unset variable gives this.
            raise Invalid("--from, --until and --weekly cannot be empty.")
        start, end, weekly = (text or "" for text in timing)
        order = scheduling.order(values, start, end, weekly, clock.now())
        seen = scheduling.preview(order, clock.now())
        for sentence in seen.sentences:
            self.stderr.write(sentence, str)
        if seen.removes:
            self.confirm(f"Schedule {seen.change}?")
        self.stderr.write(scheduling.make(order, AUTHOR, clock.now())[1], str)

    def _cancel(self, typed: str) -> None:
        number = re.fullmatch(r"\D*(\d{1,18})\W*", typed)
        if not (row := number and ScheduledChange.objects.filter(pk=int(number[1])).first()):
            raise Invalid(f"There is no scheduled change {typed[:60]!r}. `proofherd policy --schedule` lists them.")
        self.stderr.write(schedule.cancel(row, AUTHOR, clock.now()), str)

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
