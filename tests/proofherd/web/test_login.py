import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection
from django.test import Client

from fleet.access import logins
from fleet.access.rate_limits import TooMany
from fleet.models import FailedLogin
from sim.clock import ManualClock

PASSWORD = "a test's password"


@pytest.fixture
def clock(settings, django_user_model):
    django_user_model.objects.create_superuser("ada", password=PASSWORD)
    settings.CLOCK = ManualClock()
    return settings.CLOCK


def attempt(client, password="wrong", name="ada", **options):
    return client.post("/login", {"username": name, "password": password}, **options)


def guess(times, name="ada", **options):
    return {attempt(Client(), name=name, **options).status_code for _ in range(times)}


def test_ten_wrong_passwords_stop_an_address_for_five_minutes_however_it_goes_on(clock):
    stranger = Client(REMOTE_ADDR="192.0.2.1")
    assert {attempt(stranger, name=f"name {number}").status_code for number in range(10)} == {200}
    clock.sleep(200)
    for _ in range(3):
        refused = attempt(stranger, PASSWORD)
        assert (refused.status_code, refused["Retry-After"]) == (429, "100")
    assert "Try again in 2 minutes" in refused.text
    assert attempt(Client(REMOTE_ADDR="192.0.2.2"), PASSWORD).status_code == 302
    clock.sleep(101)
    assert attempt(stranger, PASSWORD).status_code == 302
    assert not FailedLogin.objects.exists()


def test_the_admin_takes_no_password_of_its_own(clock, client):
    reply = client.post("/admin/login/", {"username": "ada", "password": PASSWORD})
    assert (reply["Location"].partition("?")[0], client.get("/admin/").status_code) == ("/login", 302)


def test_a_right_password_neither_counts_nor_clears_the_count(clock):
    assert guess(9) == {200}
    assert {attempt(Client(), PASSWORD).status_code for _ in range(3)} == {302}
    assert [attempt(Client()).status_code for _ in range(2)] == [200, 429]


def test_guesses_from_many_addresses_stop_but_shut_out_no_known_browser_or_tunnel(clock):
    known, forger = Client(REMOTE_ADDR="192.0.2.1"), Client(REMOTE_ADDR="192.0.2.1")
    assert attempt(known, PASSWORD).status_code == 302
    for number in range(1, 6):
        assert guess(10, REMOTE_ADDR=f"192.0.2.{number}") == {200}
    assert guess(1, REMOTE_ADDR="192.0.2.99") == {429}
    forger.cookies["proofherd_browser"] = "made:up"
    assert attempt(forger, PASSWORD).status_code == 429
    assert attempt(known, name="another").status_code == 429  # The cookie is for its own name only.
    assert attempt(known, PASSWORD).status_code == attempt(Client(), PASSWORD).status_code == 302
    assert [attempt(known).status_code for _ in range(11)][-2:] == [200, 429]


def test_behind_the_proxy_the_last_forwarded_address_counts_and_ipv6_by_its_network(clock):
    for number in range(10):
        assert guess(1, secure=True, HTTP_X_FORWARDED_FOR=f"192.0.2.{number}, 2001:db8::{number}") == {200}
    assert guess(1, secure=True, HTTP_X_FORWARDED_FOR="2001:db8::ffff") == {429}
    assert guess(1, secure=True, HTTP_X_FORWARDED_FOR="2001:db8:1::1") == {200}
    assert (guess(10, secure=True), guess(1, secure=True), guess(1)) == ({200}, {429}, {200})


def test_a_name_that_exists_is_answered_like_one_that_does_not_and_neither_is_stored(clock):
    def answers(name, address):
        replies = [attempt(Client(REMOTE_ADDR=address), name=name) for _ in range(11)]
        return [(reply.status_code, re.findall(r'role="alert">.*', reply.text)) for reply in replies]

    assert answers("ada", "192.0.2.1") == answers("nobody", "192.0.2.2")
    assert "nobody" not in str(list(FailedLogin.objects.values()))


def test_setting_the_clock_back_does_not_lengthen_the_wait(clock):
    for _ in range(10):
        logins.begin("ada", logins.Source("here", False), clock.now())
    assert logins.begin("ada", logins.Source("here", False), clock.now() - timedelta(hours=1))


def test_guesses_made_at_once_on_separate_connections_share_one_count(transactional_db):
    now = ManualClock().now()

    def allowed(_):
        try:
            return bool(logins.begin("ada", logins.Source("here", False), now))
        except TooMany:
            return False
        finally:
            connection.close()

    with ThreadPoolExecutor(6) as pool:
        assert 0 < sum(pool.map(allowed, range(30))) == FailedLogin.objects.count() <= 10
