"""The tools by which the model speaks outside the conversation: alerts, and its section of the summary."""

from datetime import timedelta
from hashlib import sha256
from typing import Any, Literal

from pydantic import Field

from agent import summary
from agent.llm.loop import Tool, ToolError
from agent.text import one_line
from agent.tools import summary_section
from agent.tools.arguments import Arguments
from agent.turn import Turn
from fleet.models import Alert
from fleet.operator import alerts
from fleet.rules.concerns import Concern, Severity

ALERTS_PER_HOUR, ALERT_LIMIT = 3, 500


class Raise(Arguments):
    text: str = Field(min_length=1, max_length=ALERT_LIMIT, description="What is wrong, and what the operator can do.")
    severity: Literal["info", "warning", "critical"] = "warning"
    topic: str = Field("", description="A word or two. The same topic updates your earlier alert.")


class Rewrite(Arguments):
    text: str = Field(
        description=f"At most {summary_section.MOST_LINES} lines of {summary_section.LINE_LENGTH} characters."
    )


class Edit(Arguments):
    old: str = Field("", description="Text that occurs once in your section. Leave it out to add a line.")
    new: str


class Reporting:
    def __init__(self, turn: Turn) -> None:
        self.turn = turn

    def tools(self) -> list[Tool]:
        changing: list[tuple[str, str, type[Arguments], Any]] = [
            ("raise_alert", "Tell the operator of a problem that no alert covers yet.", Raise, self.raise_alert),
            ("rewrite_section", "Replace your own section of the summary.", Rewrite, self.rewrite_section),
            ("edit_section", "Change or add to your own section of the summary.", Edit, self.edit_section),
        ]
        return [Tool(*tool, changes=True) for tool in changing]

    def raise_alert(self, arguments: Raise) -> str:
        now, text = self.turn.outside.clock.now(), one_line(arguments.text, ALERT_LIMIT)
        key = f"agent:{sha256(one_line(arguments.topic or text).casefold().encode()).hexdigest()[:12]}"
        own = Alert.objects.filter(source=summary.AGENT_SOURCE)
        if same := own.open().filter(text=text).first():
            key = same.key
        lately = own.filter(created_at__gt=now - timedelta(hours=1)).count()
        if lately >= ALERTS_PER_HOUR and not own.open().filter(key=key).exists():
            raise ToolError(f"You may raise {ALERTS_PER_HOUR} new alerts an hour. This one was not raised.")
        alert = alerts.raise_alert(Concern(key, Severity(arguments.severity), text), summary.AGENT_SOURCE, now)
        return "The alert is raised." if alert.count == 1 else "Your earlier alert is updated."

    def rewrite_section(self, arguments: Rewrite) -> str:
        summary_section.rewrite(arguments.text, self.turn.outside.clock.now())
        return "Your section is saved."

    def edit_section(self, arguments: Edit) -> str:
        summary_section.edit(arguments.old, arguments.new, self.turn.outside.clock.now())
        return "Your section is saved."
