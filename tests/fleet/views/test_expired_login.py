"""What an operator meets when the login, the form or a token has expired."""

import pytest
from django.contrib.sessions.models import Session
from django.test import Client
from playwright.sync_api import expect

from fleet.models import Action, Halt, Machine, Note, Token, current_policy
from tests.support.browser import log_in


def expire():
    Session.objects.all().delete()


def a_plain_form(page, visit, home):
    visit("/machines/1")
    page.get_by_label("New stance").select_option("avoid")
    page.get_by_label("Reason").fill("Loud <b>fans</b>")
    page.get_by_label("New note on machine 1").fill("Half a thought")
    expire()
    page.get_by_role("button", name="Set stance").click()
    expect(page.get_by_text("Your login had expired")).to_be_visible()
    log_in(page, password="a slip")
    expect(page.get_by_text("correct username and password")).to_be_visible()
    log_in(page)
    page.wait_for_url(f"{home}/machines/1")
    expect(page.get_by_label("Reason")).to_have_value("Loud <b>fans</b>")
    expect(page.get_by_label("New note on machine 1")).to_have_value("Half a thought")
    expect(page.locator("#restored")).to_contain_text("not done")
    assert not Machine.objects.filter(stance="avoid").exists()

    page.context.clear_cookies(name="csrftoken")
    with page.expect_request(f"{home}/machines/1"):
        page.get_by_role("button", name="Set stance").click()
    expect(page.locator("#restored")).to_contain_text("not done")
    page.get_by_role("button", name="Set stance").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("avoid")
    assert Machine.objects.get(id=1).stance_reason == "Loud <b>fans</b>"
    expect(page.locator("#restored")).to_have_count(0)


def a_question(page, visit, home):
    visit("/offers")
    page.get_by_role("button", name="Deploy offer").first.click()
    page.get_by_label("Reason").fill("For Monday")
    page.get_by_label("Pin.").check()
    page.context.clear_cookies()
    page.get_by_role("button", name="Rent for").click()
    log_in(page)
    expect(page.get_by_label("Reason")).to_have_value("For Monday")
    expect(page.get_by_label("Pin.")).to_be_checked()
    assert not Action.objects.exists()
    page.get_by_role("button", name="Rent for").click()
    expect(page.get_by_text("Rented as")).to_be_visible()


def an_htmx_form(page, visit, home):
    visit("/activity/notes")
    page.get_by_label("New note", exact=True).fill("Slow disk")
    page.locator("#note-machine").fill("2")
    expire()
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Log in again").click()
    log_in(page)
    page.wait_for_url(f"{home}/activity/notes")
    expect(page.get_by_label("New note", exact=True)).to_have_value("Slow disk")
    assert not Note.objects.exists()


def the_admin(page, visit, home):
    visit("/admin/auth/user/add/")
    page.locator("[name=username]").fill("bea")
    for box in page.locator("[type=password]").all():
        box.fill("nobody keeps this")
    expire()
    page.get_by_role("button", name="Save", exact=True).click()
    page.wait_for_url(f"{home}/login?*")
    assert "nobody keeps" not in page.evaluate("JSON.stringify([sessionStorage, localStorage])")
    log_in(page)
    page.wait_for_url(f"{home}/admin/auth/user/add/")
    expect(page.locator("[name=username]")).to_have_value("bea")
    expect(page.locator("[name=password1]")).to_have_value("")


def an_admins_question(page, visit, home):
    visit("/admin/fleet/instance/")
    page.locator("[name=_selected_action]").check()
    page.locator("[name=action]").select_option("destroy")
    page.locator("[name=index]").click()
    page.get_by_label("Reason").fill("Too dear")
    expire()
    page.locator(".submit-row .default").click()
    log_in(page)
    expect(page.locator("#restored")).to_contain_text("Too dear")
    page.locator("[name=index]").click()
    expect(page.get_by_label("Reason")).to_have_value("Too dear")
    assert not Action.objects.filter(kind="destroy").exists()


def test_after_logging_in_the_operator_is_back_with_the_text_and_nothing_is_replayed(market, page, visit, live_server):
    for step in (a_plain_form, a_question, an_htmx_form, the_admin, an_admins_question):
        step(page, visit, live_server.url)


@pytest.mark.parametrize(
    ("path", "page"), [("/machines/1/stance", "/machines/1"), ("/halt/confirm", "/halt"), ("/policy/pause", "/")]
)
def test_a_login_never_leads_to_an_address_that_takes_only_posts(market, admin_user, client, path, page):
    login = client.post(path).url
    reply = client.post(login, {"username": "admin", "password": "password"}, follow=True)
    assert (reply.status_code, reply.redirect_chain[-1][0]) == (200, page)
    assert client.get(path, headers={"Accept": "text/html"}).url == page
    assert (Halt.objects.exists(), current_policy().paused) == (False, False)


def test_a_refused_form_leads_back_only_to_our_own_pages_and_a_wrong_origin_is_explained(db, admin_user):
    client = Client(enforce_csrf_checks=True)
    assert client.post("/policy/pause", headers={"HX-Request": "true"}).status_code == 401
    client.force_login(admin_user)
    for back in ("https://other.example/", "//other.example", "/nowhere\r\n"):
        reply = client.post("/halt/confirm", {"return_to": back}, headers={"Referer": "http://testserver/offers?q=1"})
        assert (reply.status_code, "other.example" in reply["Refresh"]) == (403, False)
    reply = client.post("/halt/confirm", headers={"Origin": "https://other.example"})
    assert ("Refresh" in reply, "PROOFHERD_CONSOLE_URL" in reply.text) == (False, True)


def test_a_bad_token_is_refused_in_a_browser_that_is_logged_in(market, page, visit):
    now = market.clock.now()
    revoked = Token(name="old", role="operator", revoked_at=now).mint()
    expired = Token(name="late", role="operator", expires_at=now).mint()
    visit("/halt")

    def status(header, path="/api/policy"):
        call = "async ([path, headers]) => (await fetch(path, {headers})).status"
        return page.evaluate(call, [path, {"Authorization": header} if header else {}])

    bad = (f"Bearer {revoked}", f"bearer {expired}", "Bearer wrong", "Bearer", revoked, f"Token {revoked}")
    assert [status(header) for header in bad] == [401] * len(bad)
    assert [status(bad[0], path) for path in ("/metrics", "/api/openapi.json", "/api/dashboard")] == [401] * 3
    assert [status(header) for header in ("", "Basic cHJveHk6cHJveHk=", "Negotiate YQ==")] == [200] * 3
