import pytest

from sim.simulator import Machine


@pytest.fixture
def three(make_herd):
    """Three workers that demand wants, on the only three machines. Machine 2 is the dearest, then 3."""
    boxes = [Machine(1, price=0.4), Machine(2, price=0.8), Machine(3, price=0.6)]
    return make_herd(demand=160, machines=boxes, policy={"target_rate": 160}).boot()
