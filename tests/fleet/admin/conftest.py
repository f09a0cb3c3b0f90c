import pytest

from tests.support.pages import login


@pytest.fixture
def operator(db):
    return login("operator")


def address(model):
    return f"/admin/{model._meta.app_label}/{model._meta.model_name}/"


def ask(client, action, rows):
    form = {"action": action, "_selected_action": [row.pk for row in rows]}
    return form, client.post(address(type(rows[0])), {**form, "index": 0}, follow=True)


def confirm(client, action, rows, **typed):
    form, question = ask(client, action, rows)
    return client.post(address(type(rows[0])), {**form, **question.context["form"].initial, **typed}, follow=True)
