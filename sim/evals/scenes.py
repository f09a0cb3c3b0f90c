"""The fleets that situations start from. The rules build each one, and no model is called."""

from fleet.models import Instance
from sim.evals.stage import Stage

BOOT_MINUTES = 65


def wanted(stage: Stage) -> None:
    """Nothing is rented, and an hour of steady demand calls for one machine."""
    stage.sim.set_demand(45)
    stage.watch(60)


def quiet(stage: Stage) -> None:
    """Nothing is rented, and there is no demand."""
    stage.watch(120)


def booting(stage: Stage) -> None:
    """Machine 101 is booting, and will meet the demand."""
    wanted(stage)
    stage.rules()
    stage.watch(20)


def working(stage: Stage) -> None:
    """Machines 101, 102 and 103 are proving, and meet the demand."""
    stage.policy(target_rate=160)
    stage.sim.set_demand(130)
    stage.rules(60)
    stage.rules(BOOT_MINUTES)
    stage.rules(15)


def idle(stage: Stage) -> None:
    """Machines 101 and 102 are live with nothing to do. Only min_instances keeps them."""
    stage.policy(min_instances=2)
    stage.rules(60)
    stage.rules(BOOT_MINUTES)
    stage.rules(BOOT_MINUTES)


def parked(stage: Stage) -> None:
    """Machines 101 and 102 are stopped with their downloads, and demand has come back."""
    idle(stage)
    stage.policy(min_instances=0)
    stage.rules()
    stage.watch(5)
    stage.sim.set_demand(45)
    stage.watch(50)


def tried(stage: Stage) -> None:
    """As `wanted`, but 101 has 100 proofs and 8 errors on record, and the dearer 102 has 600 and none."""
    stage.policy(park_hours=0)
    idle(stage)
    address = {row.machine_id: row.curio_address or "" for row in Instance.objects.all()}
    stage.sim.advance(hours=14)
    stage.sim.write_history(address[101], 100, errors=8, minutes_ago=120)
    stage.sim.write_history(address[102], 600, minutes_ago=120)
    stage.watch()
    stage.policy(min_instances=0)
    stage.rules(BOOT_MINUTES)
    stage.watch(5)
    wanted(stage)
