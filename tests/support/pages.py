"""Logins and query counts, for tests of pages."""

from django.contrib.auth.models import User
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from fleet.access.auth import set_role

PASSWORD = "a test's password"


def login(name):
    user, client = User(username=name), Client()
    set_role(user, name)
    client.force_login(user)
    return client


def queries(client, url):
    with CaptureQueriesContext(connection) as made:
        assert client.get(url).status_code == 200, url
    return len(made)
