from fleet import notices
from tests.fleet.test_notices import alert, clock, hooks  # noqa: F401


def test_an_alert_links_to_the_console_and_not_to_the_workers_address(hooks, clock, settings):  # noqa: F811
    settings.CONSOLE_URL = "http://127.0.0.1:8000"
    alert(clock)
    notices.send(clock)
    assert "http://127.0.0.1:8000/activity/alerts" in str(hooks[0].got)
    assert settings.PUBLIC_URL not in str(hooks[0].got)
