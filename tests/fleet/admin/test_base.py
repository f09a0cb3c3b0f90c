from django.apps import apps
from django.contrib import admin
from django.contrib.auth.models import User

from agent.models import Knowledge
from fleet.models import Alert, Instance, Machine, Note, PolicyVersion, ScheduledChange, Token
from tests.fleet.admin.conftest import address
from tests.support.pages import login, queries


def test_every_model_is_listed_in_constant_queries_and_a_viewer_changes_none(make_herd, operator, monkeypatch):
    make_herd(demand=150, policy={"target_rate": 150}).boot()
    Token(name="script", role="viewer").mint()
    viewer, pages = login("viewer"), admin.site._registry
    assert {model for app in ("fleet", "agent") for model in apps.get_app_config(app).get_models()} <= set(pages)
    hidden = [Token.objects.get().hash, *User.objects.values_list("password", flat=True)]
    hidden = [*filter(None, hidden), *Instance.objects.values_list("uuid", flat=True)]
    for model, page in pages.items():
        url = address(model)
        assert viewer.get(url, {"q": "4090"}).status_code == (403 if model is Token else 200), url
        assert viewer.post(f"{url}add/").status_code == 403, url
        addable = model in (Token, PolicyVersion, Note, Knowledge, ScheduledChange, User)
        assert (operator.get(f"{url}add/").status_code == 200) == addable, url
        if not (row := model.objects.first()):
            continue
        many = queries(operator, url)
        monkeypatch.setattr(page, "list_per_page", 1)
        assert queries(operator, url) == many, url
        change = f"{url}{row.pk}/change/"
        shown = (operator if model is Token else viewer).get(change)
        assert (shown.status_code, [secret for secret in hidden if secret in shown.text]) == (200, []), url
        assert viewer.post(change).status_code == operator.post(f"{url}{row.pk}/delete/").status_code == 403, url
        assert (operator.post(change).status_code != 403) == (model in (Alert, Instance, Machine, Token, User)), url
        assert page.get_actions(shown.wsgi_request) == {} or model is Token, url
    assert viewer.get("/admin/fleet/instance/?token_hash__startswith=a").status_code == 400
    assert viewer.post(f"/admin/auth/user/{User.objects.first().pk}/password/").status_code == 403
    for stray in ("/admin/fleet/", f"/admin/fleet/node/{10**30}/change/"):
        assert viewer.get(stray).url == "/admin/"
    assert viewer.get("/admin/password_change/").status_code == 200
