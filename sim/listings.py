"""The listings that the `real` world draws its machines from, and how fast we assume each to be.

The figures are those of the 34 verified offers that could prove, among 159 on-demand offers on Vast.ai on 2026-09-28.
Source: `data/latest.json` in github.com/Pukujan/vastai-gpu-broker, commit 73a3ac8.
"""

from dataclasses import dataclass
from itertools import pairwise

HOURS_A_MONTH = 720


@dataclass(frozen=True, slots=True)
class Listing:
    """What an offer says of its machine."""

    gpu: str
    num_gpus: int
    compute_cap: int
    gpu_ram_gb: float
    ram_gb: float
    cores: float
    dph_base: float
    storage_cost: float  # $ per GB and month
    download_per_gb: float
    cuda: float = 13.0
    disk_space: float = 900
    inet_down: float = 850
    verification: str = "verified"

    def disk_dph(self, disk_gb: float) -> float:
        return self.storage_cost * disk_gb / HOURS_A_MONTH


@dataclass(frozen=True, slots=True)
class Bounds:
    """A machine benchmarks at the least of three bounds. Only RAM's is published, and no policy may read these."""

    gpu_scale: float = 1
    ram_scale: float = 1

    def rate(self, listing: Listing) -> float:
        per_gpu = 40 if listing.compute_cap < 890 else 70 if listing.compute_cap < 1000 else 90
        return min(self.gpu_scale * listing.num_gpus * per_gpu, self.ram_scale * _by_ram(listing), 1.5 * listing.cores)


def _by_ram(listing: Listing) -> float:
    for (low_gb, low), (high_gb, high) in pairwise(((120, 20), (256, 68), (384, 84), (512, 95))):
        if listing.ram_gb < high_gb:
            return max(0, low + (high - low) * (listing.ram_gb - low_gb) / (high_gb - low_gb))
    return high


REAL = (
    Listing("RTX 5060 Ti", 1, 1200, 16.31, 128.9, 24, 0.2, 0.1733, 0.009115),
    Listing("CMP 170HX", 1, 800, 65.54, 147.4, 27.43, 0.5067, 0.2667, 0.01042),
    Listing("RTX 4090", 1, 890, 24.56, 128.9, 64, 0.5867, 0.6, 0.008594),
    Listing("RTX 3090", 4, 860, 24.58, 225.6, 64, 0.656, 0.2, 0.003906),
    Listing("RTX 5090", 1, 1200, 32.61, 129, 24, 0.8667, 0.3333, 0.009115),
    Listing("A100 SXM4", 1, 800, 40.96, 258, 16, 0.92, 0.5333, 0.003906),
    Listing("RTX 3090", 4, 860, 24.58, 322.4, 112, 0.96, 0.5333, 0.03906),
    Listing("RTX PRO 6000 WS", 1, 1200, 97.89, 128.9, 64, 1.067, 0.8667, 0.01562),
    Listing("RTX 5090", 2, 1200, 32.61, 128.9, 96, 1.151, 0.4667, 0.00651),
    Listing("RTX 5090", 2, 1200, 32.61, 128.9, 32, 1.2, 0.2, 0.00002604),
    Listing("RTX 4090", 2, 890, 24.56, 515.9, 128, 1.2, 0.2, 0.00651),
    Listing("RTX PRO 4000", 4, 1200, 24.47, 257.6, 48, 1.3, 0.4, 0.002604),
    Listing("RTX 5090", 2, 1200, 32.61, 515.6, 128, 1.333, 0.2667, 0.01302),
    Listing("RTX 4090", 2, 890, 49.14, 257.8, 64, 1.6, 0.2, 0.00651),
    Listing("A100 SXM4", 1, 800, 81.92, 129, 32, 1.602, 0.6624, 0.06667),
    Listing("RTX PRO 6000 WS", 1, 1200, 97.89, 128.9, 48, 1.987, 0.2933, 0.03906),
    Listing("RTX 5090", 2, 1200, 32.61, 145.1, 64, 2.127, 0.3333, 0.03255),
    Listing("H100 SXM", 1, 900, 81.56, 386.9, 96, 2.133, 0.92, 0.005469),
    Listing("RTX 5090", 4, 1200, 32.61, 241.8, 96, 2.133, 0.2, 0.002604),
    Listing("RTX PRO 6000 S", 1, 1200, 97.89, 129, 28, 2.253, 0.5333, 0.03906),
    Listing("RTX 5090", 4, 1200, 32.61, 257.6, 128, 2.56, 0.2, 0.002604),
    Listing("RTX 6000Ada", 4, 890, 49.14, 257.9, 48, 2.667, 0.2, 0.004036),
    Listing("RTX PRO 6000 WS", 2, 1200, 97.89, 193.2, 96, 2.838, 0.3333, 0.002667),
    Listing("RTX PRO 6000 WS", 2, 1200, 97.89, 193.1, 64, 2.88, 0.2, 0.003906),
    Listing("RTX PRO 6000 WS", 2, 1200, 97.89, 386.9, 96, 2.904, 0.3333, 0.03776),
    Listing("H100 NVL", 1, 900, 95.83, 322.2, 40, 2.933, 0.2, 0),
    Listing("RTX 5090", 4, 1200, 32.61, 343.8, 170.7, 2.933, 0.3333, 0.01302),
    Listing("H100 NVL", 1, 900, 95.83, 322.2, 40, 3.027, 0.2, 0),
    Listing("RTX PRO 6000 Max-Q", 2, 1200, 97.89, 257.2, 192, 3.333, 0.2667, 0.01333),
    Listing("RTX PRO 6000 S", 2, 1200, 97.89, 257.9, 64, 3.467, 0.2667, 0.002667),
    Listing("RTX PRO 6000 S", 4, 1200, 97.89, 515.8, 128, 6.933, 0.2667, 0.002667),
    Listing("H200 NVL", 2, 900, 143.8, 386.9, 128, 10.1, 0.6933, 0.03776),
    Listing("B200", 4, 1000, 183.4, 1022, 96, 32.5, 0.9375, 0.03662),
    Listing("H200", 8, 900, 143.8, 2064, 192, 41.05, 0.9868, 0.01927),
)
