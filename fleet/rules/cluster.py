"""What we know of the cluster's own set-up, and when our nodes must take no task because they would harm it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import StrEnum

from curio.layers import Layers
from curio.types import PROOF_TASKS
from fleet.rules.policy import COLOCATED, DEDICATED

# Curio's guide has operators make a `snark-provider` layer for their own nodes, so the dedicated one is named apart.
DEFAULT_LAYERS = {COLOCATED: "snark-provider", DEDICATED: "proofherd-dedicated"}
CUZK_SOCKET = "cuzk.sock"  # relative to each node's own folder, so one layer serves every node
CUZK_ADDRESSES = (f"unix:{CUZK_SOCKET}", f"unix:./{CUZK_SOCKET}")
SECTOR_TASKS = frozenset({"PoRep", "UpdateProve"})
SNAP_TASKS = frozenset({"PSProve", "UpdateProve"})  # A market job may be either kind.
# What a boot downloads: the image and the proof parameters. A colocated Curio fetches all 134 GiB of parameters.
IMAGE_GB, ALL_PARAMS_GB, PARAMS_GB = 16.0, 144.0, {"porep": 47.3, "snap": 35.4}
STORAGE_FAILING_FOR = timedelta(hours=1)


class Restraint(StrEnum):
    STORAGE = "storage"
    SECTORS = "sectors"
    POST = "post"
    LAYER = "layer"

    @property
    def text(self) -> str:
        return {
            Restraint.STORAGE: "our nodes cannot reach a storage URL, and could delete it from the cluster's index",
            Restraint.SECTORS: "our nodes cannot get own sectors' vanilla proofs, and would use up their attempts",
            Restraint.POST: "the nodes' layers enable PoSt, which a rental cannot prove",
            Restraint.LAYER: "the nodes' layers are not in Curio, or send no proof to the rental's cuzk",
        }[self]


@dataclass(frozen=True, slots=True)
class Cluster:
    layers: Mapping[str, Layers] = field(default_factory=dict)  # by layout, as last read
    version: str = ""  # the newest Curio version that the cluster's own nodes publish
    dead_urls: tuple[str, ...] = ()  # storage URLs that our nodes have failed to reach for an hour
    dead_since: datetime | None = None
    cut_off: tuple[str, ...] = ()  # the layouts whose nodes failed own sectors because they could not reach the storage
    mended_at: datetime | None = None  # Failures before this time no longer count towards `cut_off`.

    def enabled(self, layout: str) -> Collection[str]:
        """The kinds of proof that this layout's nodes take: every kind, unless its layers say otherwise."""
        layers = self.layers.get(layout)
        return layers.tasks if layers and not layers.missing else PROOF_TASKS

    def params(self, layout: str) -> list[str]:
        return list(PARAMS_GB) if SNAP_TASKS & set(self.enabled(layout)) else ["porep"]

    def download_gb(self, layout: str) -> float:
        return IMAGE_GB + (
            sum(map(PARAMS_GB.__getitem__, self.params(layout))) if layout == DEDICATED else ALL_PARAMS_GB
        )

    def restraint(self, layout: str, taking: Collection[str] | None = None) -> Restraint | None:
        """Why a node must take no task, if it must not.

        `taking` is the tasks that a live node lists. They count because a node keeps the layers that it started with.
        """
        if self.dead_urls:
            return Restraint.STORAGE
        if layout in self.cut_off and SECTOR_TASKS & set(self.enabled(layout) if taking is None else taking):
            return Restraint.SECTORS
        if layout == DEDICATED and taking is None and (layers := self.layers.get(layout)):
            return Restraint.POST if layers.post else None if layers.cuzk in CUZK_ADDRESSES else Restraint.LAYER
        return None
