"""What Vast.ai tells us, as typed objects. Money is USD; rates are per hour."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple


@dataclass(frozen=True, slots=True)
class Offer:
    id: int
    machine_id: int
    gpu_name: str
    num_gpus: int
    dph: float  # with the disk that was searched for, without bandwidth
    disk_dph: float = 0.0
    download_per_gb: float = 0.0
    upload_per_gb: float = 0.0
    download_mbps: float | None = None
    cpu_ram_mb: float | None = None
    reliability: float | None = None
    location: str = ""
    host_id: int | None = None
    ends_at: datetime | None = None
    # The row as sent, for matching queries. An offer holds no secret.
    row: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)
    cpu_cores: float | None = None  # this offer's share of the host's vCPUs
    compute_cap: float | None = None  # times 100
    direct: bool = False  # The offer has an open port, so SSH need not pass through Vast.ai's proxy.


class Specs(NamedTuple):
    """A rental's hardware and gauges, only to be shown: the gauges are slow and unreliable. 0 or empty is unknown."""

    cpu_ram_mb: int = 0  # the whole machine's, unlike an offer's
    gpu_ram_mb: int = 0  # per GPU
    gpu_frac: float = 0.0
    gpu_mem_bw: float = 0.0  # GB/s
    cuda_version: float = 0.0
    driver_version: str = ""
    inet_down_mbps: float = 0.0
    inet_up_mbps: float = 0.0
    mem_limit_gb: float = 0.0
    disk_space_gb: float = 0.0
    reliability: float = 0.0
    public_ip: str = ""
    gpu_util: float = 0.0  # percent
    gpu_temp: float = 0.0  # °C
    cpu_util: float = 0.0  # percent
    mem_usage_gb: float = 0.0


@dataclass(frozen=True, slots=True)
class Instance:
    """One rental. Vast.ai's row echoes our secrets, so only these fields leave the client."""

    id: int
    label: str = ""
    machine_id: int | None = None
    host_id: int | None = None
    gpu_name: str = ""
    num_gpus: int | None = None
    status: str = ""  # actual_status; empty until the host reports
    intended: str = ""
    message: str = ""
    dph: float | None = None  # the running rate, even while stopped
    disk_dph: float | None = None
    downloaded_gb: float | None = None
    uploaded_gb: float | None = None
    download_per_gb: float | None = None
    upload_per_gb: float | None = None
    location: str = ""
    image: str = ""
    ssh_command: str = ""
    started_at: datetime | None = None
    ends_at: datetime | None = None
    ssh_routes: tuple[tuple[str, int], ...] = ()  # host and port: the direct one, then the proxy's
    specs: Specs = Specs()  # noqa: RUF009 (it is a tuple)


@dataclass(frozen=True, slots=True)
class Charge:
    """One contract's running totals over the days asked for."""

    instance_id: int
    label: str
    amount: float
    gpu: float
    disk: float
    bandwidth: float
    start: datetime | None = field(default=None, compare=False)


@dataclass(frozen=True, slots=True)
class TopUp:
    at: datetime
    amount: float  # positive
