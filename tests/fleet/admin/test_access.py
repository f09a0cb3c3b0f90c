import re

from django.contrib.auth.models import User
from django.test import Client

from fleet.access.auth import role_of
from fleet.models import Token
from fleet.models.access import digest
from tests.fleet.admin.conftest import confirm
from tests.support.pages import PASSWORD

NEW_TOKEN = "/admin/fleet/token/add/"


def test_a_token_is_shown_once_and_works_until_it_is_revoked(operator):
    new = {"name": "script", "role": "viewer"}
    assert "must be in the future" in operator.post(NEW_TOKEN, {**new, "expires_at": "2001-01-01T00:00"}).text
    secret = re.search(r"pht_[\w-]+", operator.post(NEW_TOKEN, new).text)[0]
    token, script = Token.objects.get(hash=digest(secret)), Client(headers={"authorization": f"Bearer {secret}"})
    assert secret not in operator.get(f"/admin/fleet/token/{token.pk}/change/").text
    assert script.get("/api/machine-notes").status_code == 200
    confirm(operator, "revoke", [token])
    assert script.get("/api/machine-notes").status_code == 401


def test_an_operator_chooses_the_role_of_any_login_but_their_own(operator, admin_user):
    operator.post(
        "/admin/auth/user/add/", {"username": "new", "role": "operator", "password1": PASSWORD, "password2": PASSWORD}
    )
    new = Client()
    assert new.login(username="new", password=PASSWORD)
    for user in User.objects.all():
        assert new.get(f"/admin/auth/user/{user.pk}/change/").status_code == 200
        assert new.post(f"/admin/auth/user/{user.pk}/change/", {"role": "viewer", "is_active": "on"}).status_code == 302
    assert {user.username: role_of(user) for user in User.objects.all()} == {
        "new": "operator",
        "operator": "viewer",
        "admin": "viewer",
    }
