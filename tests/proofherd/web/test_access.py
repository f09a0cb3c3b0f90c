"""Walks the whole URL map, so that a new route is covered without being named here."""

import re

import pytest
from django.contrib import admin
from django.contrib.auth.models import User
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.urls import URLResolver, get_resolver, resolve
from django.utils.regex_helper import normalize

from fleet.models import Token

CHANGING = ("POST", "PUT", "PATCH", "DELETE")
LOGINS = ("/login", "/admin/login/")
PUBLIC = (*LOGINS, "/healthz")
LOGOUTS = ("/logout", "/admin/logout/")
OWN_BUSINESS = (*LOGOUTS, "/admin/password_change/")
WRITES = re.compile(r"\s*(INSERT|UPDATE|DELETE)\b")
# Django's own views that only show, and answer a POST as they do a GET. A list's bulk actions are tested apart.
ADMIN_SHOWS = re.compile(r"admin:(index|app_list|jsi18n|autocomplete|view_on_site|.*_(changelist|history|done))$")
SAMPLES = {"app_label": "fleet", "url": "nowhere"}


def walk(patterns, prefix=""):
    for entry in patterns:
        pattern = prefix + entry.pattern.regex.pattern.removeprefix("^")
        if isinstance(entry, URLResolver):
            yield from walk(entry.url_patterns, pattern)
        else:
            template, names = normalize(pattern)[0]
            yield "/" + template % {name: SAMPLES.get(name, "1") for name in names}


@pytest.fixture
def paths(make_herd):
    make_herd(policy={"min_instances": 1, "target_rate": 0}).cycle()
    User.objects.create_superuser("ada")
    found = sorted(set(walk(get_resolver().url_patterns)))
    assert {"/", "/metrics", "/api/docs", "/api/openapi.json", "/admin/fleet/instance/1/change/"} <= set(found)
    assert all(resolve(path) for path in found)
    return [path for path in found if path not in PUBLIC]


def sent_to_login(reply):
    return reply.status_code == 302 and reply["Location"].partition("?")[0] in LOGINS


def test_every_route_refuses_the_anonymous(paths):
    client, leaks = Client(), []
    for path in set(paths) - set(LOGOUTS):
        replies = {method: client.generic(method, path) for method in ("GET", *CHANGING)}
        served = {method: reply for method, reply in replies.items() if reply.status_code != 405}
        assert served, path
        leaks += [
            (method, path, reply.status_code)
            for method, reply in served.items()
            if reply.status_code not in (401, 403) and not sent_to_login(reply)
        ]
    assert not leaks


@pytest.mark.parametrize("credential", ["login", "token"])
def test_every_change_refuses_a_viewer(paths, credential):
    if credential == "token":
        client = Client(headers={"Authorization": f"Bearer {Token(name='vic', role='viewer').mint()}"})
    else:
        client = Client()
        client.force_login(User.objects.create_user("vic", is_staff=True))
    assert client.get("/api/policy").status_code == 200
    leaks = []
    for path in set(paths) - set(OWN_BUSINESS):
        route = resolve(path)
        redirects = route.namespace == "admin" and not route.url_name  # to the address with its last part
        if ADMIN_SHOWS.match(route.view_name) or redirects:
            continue
        for method in ("POST",) if route.namespace == "admin" else CHANGING:  # Its forms save only on a POST.
            with CaptureQueriesContext(connection) as queries:
                reply = client.generic(method, path)
            wrote = [q["sql"][:60] for q in queries if WRITES.match(q["sql"])]
            if wrote or not (reply.status_code in (401, 403, 405) or sent_to_login(reply)):
                leaks.append((method, path, reply.status_code, wrote))
    assert not leaks


def test_the_admin_has_no_bulk_action_or_editable_list_for_a_viewer(db, rf):
    def changes(user):
        request = rf.post("/admin/")
        request.user = user
        return {
            (model.__name__, name)
            for model, page in admin.site._registry.items()
            for name in (*page.get_actions(request), *(page.list_editable * page.has_change_permission(request)))
        }

    assert changes(User.objects.create_superuser("ada"))
    assert not changes(User.objects.create_user("vic", is_staff=True))
