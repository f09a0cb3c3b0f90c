"""The one-time link that makes an empty install's first operator."""

from django import forms
from django.contrib.auth import login
from django.contrib.auth.forms import UserCreationForm
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.crypto import constant_time_compare, salted_hmac
from django.views.decorators.cache import never_cache

from fleet.access.auth import set_role
from fleet.models import Role, locked
from proofherd.web.login import remember

CODE_LENGTH = 32


def is_open() -> bool:
    return not User.objects.exists()


def link(address: str) -> str:
    """The code follows a #, which browsers do not send, so no log of requests can hold it."""
    return f"{address.rstrip('/')}{reverse('first-run')}#{_code()}"


def _code() -> str:
    """The code is derived from the secret key, so it need not be stored."""
    return salted_hmac(__name__, "first operator", algorithm="sha256").hexdigest()[:CODE_LENGTH]


class FirstOperator(UserCreationForm):  # type: ignore[type-arg]
    code = forms.CharField(label="Code from the link", widget=forms.TextInput({"autocomplete": "off"}))

    def clean_code(self) -> None:
        if not constant_time_compare(self.cleaned_data["code"].rpartition("#")[2], _code()):
            raise forms.ValidationError("That is not this install's code. `proofherd first_login` prints the link.")


@never_cache
def first_operator(request: HttpRequest) -> HttpResponse:
    if not is_open():
        return redirect("login")
    form = FirstOperator(request.POST or None, label_suffix="")
    if not form.is_valid():
        return render(request, "setup/first.html", {"form": form})
    user = form.save(commit=False)
    with locked():
        if not is_open():
            return redirect("login")
        set_role(user, Role.OPERATOR)
    login(request, user)
    return remember(redirect("dashboard"), user.get_username())
