"""What a node's configuration layers turn on."""

from collections.abc import Sequence
from dataclasses import dataclass

from curio import survey
from curio.database import Database

SWITCHES = {"PSProve": "EnableProofShare", "PoRep": "EnablePoRepProof", "UpdateProve": "EnableUpdateProve"}
POST_SWITCHES = ("EnableWindowPost", "EnableWinningPost")


@dataclass(frozen=True, slots=True)
class Layers:
    """The result of stacking a node's layers on `base`. The layers hold secrets, but this object holds none."""

    tasks: tuple[str, ...] = ()  # the proofs that they enable
    post: tuple[str, ...] = ()  # the PoSt switches that are on
    cuzk: str = ""  # cuzk's address
    missing: tuple[str, ...] = ()  # the layers that Curio lacks; if there are any, the other fields mean nothing


def read(database: Database, titles: Sequence[str]) -> Layers:
    """Raises CurioError."""
    found = survey.layers(database, ["base", *titles])
    if missing := tuple(title for title in titles if title not in found):
        return Layers(missing=missing)
    stacked = {key: value for layer in found.values() for key, value in layer.items()}

    def is_on(switch: str) -> bool:
        return stacked.get(f"subsystems.{switch.lower()}") is True

    tasks = tuple(task for task, switch in SWITCHES.items() if is_on(switch))
    return Layers(tasks, tuple(filter(is_on, POST_SWITCHES)), str(stacked.get("cuzk.address", "")))
