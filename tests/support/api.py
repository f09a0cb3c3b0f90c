"""Calls the API in process, with a new token."""

from django.test import Client

from fleet.models import Token


def client_of(role):
    return Client(headers={"Authorization": f"Bearer {Token(name=role, role=role).mint()}"})
