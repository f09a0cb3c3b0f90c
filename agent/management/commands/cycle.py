import json
import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from typing import Any

from django.core.management import BaseCommand, CommandParser

from agent import cycle
from agent.summary import action_line
from agent.text import one_line
from fleet import snapshot
from fleet.clients import connect
from fleet.operator import notices
from fleet.rules.words import counted

LINE_LIMIT = 1000


class Command(BaseCommand):
    help = "Run one monitor pass and one cycle."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--json", action="store_true", help="Print one JSON object.")

    def handle(self, *args: Any, **options: Any) -> None:
        outside = connect()
        with redirect_stdout(sys.stderr):  # What a library prints must not get into the command's output.
            report = cycle.run(outside, monitor_first=True)
            notices.send(outside.clock)
        demand, called = snapshot.load(outside.clock.now()).demand, report.cycle
        if options["json"]:
            result = {
                "ran": report.ran,
                "demand": asdict(demand),
                "model_calls": report.model_calls,
                "model_error": (called and called.error) or None,
                "actions": [action.as_json() for action in report.actions],
            }
            self.stdout.write(json.dumps(result))
            return
        if not report.ran:
            why = "Our database cannot be written" if report.failed_to_start else "Another cycle is under way"
            self.stdout.write(f"{why}, so the agent took no turn.")
            return
        lines = [f"Demand is {demand.state}. {demand.reason}", *map(action_line, report.actions)]
        if called:
            lines.append(f"The model failed: {called.error}" if called.error else f"The model said: {called.answer}")
        lines.append(f"{counted(len(report.actions), 'action')}, {counted(report.model_calls, 'model call')}.")
        for line in lines:
            self.stdout.write(one_line(line, LINE_LIMIT))
