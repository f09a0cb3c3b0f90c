import re

import pytest

from fleet.machines import stances
from fleet.rules.state import Stance
from sim.simulator import Machine as Box

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def market(make_herd):
    return make_herd(demand=40, machines=[Box(1, price=0.5), Box(2, price=0.4), Box(3)], policy={"target_rate": 40})


def choices(client):
    """By machine."""
    found = re.findall(r'name="offer" value="([^"]+)"', client.get("/offers?blocked=on").text)
    return {int(choice.split(":")[1]): choice for choice in found}


def deploy(client, *offers, **more):
    return client.post("/offers/deploy", {"offer": offers, "seen": 0, **more}, follow=True).text


def block(herd, machine_id, **more):
    stances.set_stance(machine_id, Stance.BLOCKED, MARKUP, herd.clock.now(), author="ann", by_operator=True, **more)
