"""The fields that a search can filter on: their names, types and units, and where an offer keeps each."""

import re

from vast.rows import number
from vast.types import Offer

Value = str | float | bool | None

ALIASES = {
    "ask_contract_id": "id",
    "dph": "dph_total",
    "cuda_vers": "cuda_max_good",
    "dlperf_usd": "dlperf_per_dphtotal",
    "flops_usd": "flops_per_dphtotal",
    "display_active": "gpu_display_active",
}
FLAGS = {"datacenter", "external", "gpu_display_active", "has_avx", "rentable", "rented", "static_ip", "verified"}
FLAGS |= {"vms_enabled"}
TEXTS = {"cpu_arch", "geolocation", "gpu_arch", "gpu_name", "mobo_name", "ubuntu_version", "verification"}
NUMBERS = {
    *("bw_nvlink", "cluster_id", "compute_cap", "cpu_cores", "cpu_cores_effective", "cpu_ghz", "cpu_ram"),
    *("cuda_max_good", "direct_port_count", "disk_bw", "disk_space", "dlperf", "dlperf_per_dphtotal", "dph_base"),
    *("dph_total", "driver_version", "duration", "flops_per_dphtotal", "gpu_frac", "gpu_max_power", "gpu_max_temp"),
    *("gpu_mem_bw", "gpu_ram", "gpu_total_ram", "host_id", "id", "inet_down", "inet_down_cost", "inet_up"),
    *("inet_up_cost", "machine_id", "min_bid", "num_gpus", "pci_gen", "pcie_bw", "reliability", "reliability2"),
    *("storage_cost", "total_flops"),
}
WHOLE = {"cpu_cores", "direct_port_count", "host_id", "id", "machine_id", "num_gpus"}
KNOWN = FLAGS | TEXTS | NUMBERS
# Keys of the search body that are not filters, so a query must not set them.
CONTROL_KEYS = {"type", "order", "limit", "allocated_storage"}

# From the unit that people type (GB, days) to the unit on the wire (MB, seconds).
MULTIPLIERS = {"cpu_ram": 1000, "gpu_ram": 1000, "gpu_total_ram": 1000, "duration": 86400}
# A typed figure above the bound is almost surely in another unit.
UNITS = {
    "cpu_ram": (8000, "in GB"),
    "gpu_ram": (1000, "in GB"),
    "gpu_total_ram": (8000, "in GB"),
    "duration": (3000, "in days"),
    "reliability": (1, "a fraction from 0 to 1"),
    "gpu_frac": (1, "a fraction from 0 to 1"),
}


def driver_number(version: str) -> int | None:
    """535.86.05 becomes 535086005. Missing parts count as zero."""
    found = re.fullmatch(r"(\d{1,3})(?:\.(\d{1,3}))?(?:\.(\d{1,3}))?", version.strip())
    return int("".join(part.zfill(3) for part in found.groups("0"))) if found else None


def read(offer: Offer, field: str) -> Value:
    """The offer's value as a filter sees it, or None if the offer does not say."""
    row = offer.row
    value: object
    match field:
        case "dph_total":
            value = offer.dph
        case "id" | "machine_id" | "host_id" | "gpu_name" | "num_gpus" | "reliability":
            value = getattr(offer, field)
        case "cpu_ram":
            value = offer.cpu_ram_mb
        case "geolocation":
            value = offer.location.rpartition(",")[2].strip().upper() or None
        case "verified":
            value = None if row.get("verification") is None else row["verification"] == "verified"
        case "datacenter":
            value = None if row.get("hosting_type") is None else number(row["hosting_type"]) == 1
        case "ubuntu_version":
            value = row.get("os_version")
        case "driver_version":
            value = number(row.get("driver_vers")) or driver_number(str(row.get("driver_version")))
        case _:
            value = row.get(field)
    if field in NUMBERS:
        return number(value)
    return value if isinstance(value, str | int | float) else None
