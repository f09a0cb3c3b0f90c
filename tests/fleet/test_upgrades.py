import pytest
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from fleet.models import PolicyVersion, change_policy, current_policy
from fleet.rules.policy import DEFAULT_FILTER
from fleet.upgrades import FIRST_FILTER
from proofherd.db import backup
from tests.releases.test_releases import open_database
from tests.support.databases import using


@pytest.fixture
def home(db, tmp_path):
    with using(tmp_path):
        yield tmp_path


def migrate():
    call_command("migrate", verbosity=0)


def test_a_new_home_gets_the_new_default_however_often_it_is_migrated(home):
    migrate()
    migrate()
    assert (current_policy().offer_filter, PolicyVersion.objects.count()) == (DEFAULT_FILTER, 0)


def test_a_home_of_0_1_0_keeps_the_filter_in_its_stored_policy(home):
    open_database("0.1.0", home)
    assert (current_policy().offer_filter, current_policy().mode) == (FIRST_FILTER, "auto")


@pytest.mark.parametrize("restored", [False, True])
def test_a_home_of_0_1_0_that_never_set_its_policy_keeps_its_filter_until_it_is_changed(home, restored):
    MigrationExecutor(connection).migrate([("fleet", "0001_initial")])
    if restored:
        backup.save(home / "backup.gz")
    with using(home / "other" if restored else home):
        backup.restore(home / "backup.gz") if restored else migrate()
        assert change_policy({"max_dph": 3}, "test").offer_filter == FIRST_FILTER
        change_policy({"offer_filter": DEFAULT_FILTER}, "test")
        migrate()
        assert current_policy().offer_filter == DEFAULT_FILTER
