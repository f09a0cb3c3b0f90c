import pytest


@pytest.fixture
def wanting(make_herd):
    """Steady demand and no fleet. The plan is to rent three."""
    herd = make_herd(demand=160, policy={"target_rate": 160})
    herd.sim.advance(hours=1)
    return herd


@pytest.fixture
def idle(make_herd):
    herd = make_herd(demand=0)
    herd.sim.advance(hours=1)
    return herd


@pytest.fixture
def working(make_herd, settings):
    """Two workers, booted by the rules, which is what steady demand wants."""
    model, settings.MODEL = settings.MODEL, ""
    herd = make_herd(demand=100, policy={"target_rate": 100}).boot()
    settings.MODEL = model
    return herd
