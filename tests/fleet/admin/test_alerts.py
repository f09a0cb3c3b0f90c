from agent.models import Knowledge
from fleet.models import Alert
from fleet.operator import alerts
from fleet.rules.concerns import Concern, Severity
from tests.fleet.admin.conftest import confirm


def test_feedback_on_an_alert_becomes_knowledge(herd, operator):
    alert = alerts.raise_alert(Concern("x", Severity.INFO, "Odd."), "test", herd.clock.now())
    confirm(operator, "acknowledge", [alert], feedback="That is fine.")
    assert (Alert.objects.get().acknowledged_by, Knowledge.objects.get().text) == ("operator", "That is fine.")
