"""Turns Vast.ai's JSON rows into typed objects. Nearly any field can be null, absent or oddly typed."""

import ipaddress
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from vast.redact import SHORT, redact
from vast.types import Charge, Instance, Offer, Specs, TopUp

KB_PER_GB = 1e6
FIRST_TIMESTAMP = 1_451_606_400  # 2016, before Vast.ai
LAST_TIMESTAMP = 32_503_680_000  # the year 3000; a later date means "never", or is in milliseconds
MAX_ID = 2**53
DEEPEST = 8
# Beyond these a figure is broken, or in another unit.
MOST_DOLLARS, MOST_PER_GB, MOST_GB = 1e7, 1e3, 1e7
MOST_GPUS, MOST_CORES, MOST_RAM_MB, MOST_MBPS, MOST_COMPUTE_CAP = 64, 4096, 3.2e7, 1e6, 1e4
MOST_CELSIUS, MOST_CUDA = 1e3, 1e3
LEAST_DPH = 0.005
# Vast.ai adds variables of its own to a container, such as CONTAINER_API_KEY, and we never learn their values.
NAMED_SECRET = re.compile(r"""(?i)(?:api_key|token)(?:=|\\?["']: ?)\\?["']?([\w-]{16,})""")


def number(value: object) -> float | None:
    """A finite number, sent as a number or as text."""
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    try:
        result = float(value)
    except (ValueError, OverflowError):
        return None
    return result if math.isfinite(result) else None


def identifier(value: object) -> int | None:
    found = number(value)
    return int(found) if found is not None and found.is_integer() and 0 < found < MAX_ID else None


def dollars(value: object) -> float | None:
    found = number(value)
    return found if found is not None and abs(found) <= MOST_DOLLARS else None


def _amount(value: object, most: float, divisor: float = 1) -> float | None:
    found = number(value)
    return found / divisor if found is not None and 0 <= found <= most * divisor else None  # -1 means unknown


def _price(value: object, most: float = MOST_DOLLARS) -> float | None:
    """A price, capped at `most`. An absurd one is not taken for unknown, or it would look free and raise no alert."""
    found = _amount(value, math.inf)
    return found and min(found, most)


def _gpus(row: Mapping[str, Any]) -> int | None:
    return identifier(_amount(row.get("num_gpus"), MOST_GPUS))


def _text(value: object) -> str:
    # No database stores a NUL or half a surrogate pair.
    return value.replace("\0", "").encode(errors="replace").decode().strip() if isinstance(value, str) else ""


def _storable(value: Any, depth: int) -> Any:
    """Replaces what no database would store with null. We keep an offer's whole row, which its host partly writes."""
    match value:
        case dict():
            return {_text(key): _storable(item, depth - 1) for key, item in value.items()} if depth else None
        case list():
            return [_storable(item, depth - 1) for item in value] if depth else None
        case str():
            return _text(value)
    return value if isinstance(value, bool) or number(value) is not None else None


def _time(value: object) -> datetime | None:
    seconds = number(value)
    return datetime.fromtimestamp(seconds, UTC) if seconds and FIRST_TIMESTAMP < seconds < LAST_TIMESTAMP else None


def _mapping(value: object) -> Mapping[str, Any]:
    return value if isinstance(value, Mapping) else {}


def _list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _location(row: Mapping[str, Any]) -> str:
    return _text(row.get("geolocation")).lstrip(", ")


def _disk_dph(row: Mapping[str, Any]) -> float | None:
    stated, total, base = (_price(row.get(key)) for key in ("storage_total_cost", "dph_total", "dph_base"))
    if stated is None and total is not None and base is not None:
        return max(total - base, 0.0)
    return stated


def parse_offer(row: object) -> Offer:
    """Raises ValueError for a row that does not say what it is or what it costs."""
    row = _mapping(row)
    offer_id, machine_id, num_gpus = identifier(row.get("id")), identifier(row.get("machine_id")), _gpus(row)
    gpu_name, dph = _text(row.get("gpu_name")), _price(row.get("dph_total"))
    # A price this low is probably per second, and would win every ranking.
    dph = dph if dph and dph >= LEAST_DPH else None
    if not (offer_id and machine_id and num_gpus and gpu_name and dph):
        needed = {"id": offer_id, "machine_id": machine_id, "num_gpus": num_gpus, "gpu_name": gpu_name}
        missing = [key for key, value in {**needed, "dph_total": dph}.items() if not value]
        raise ValueError(f"The offer has no usable {', '.join(missing)}.")
    return Offer(
        id=offer_id,
        machine_id=machine_id,
        gpu_name=gpu_name,
        num_gpus=num_gpus,
        dph=dph,
        disk_dph=min(_disk_dph(row) or 0.0, dph),
        download_per_gb=_price(row.get("inet_down_cost"), MOST_PER_GB) or 0.0,
        upload_per_gb=_price(row.get("inet_up_cost"), MOST_PER_GB) or 0.0,
        download_mbps=_amount(row.get("inet_down"), MOST_MBPS),
        cpu_ram_mb=_amount(row.get("cpu_ram"), MOST_RAM_MB),
        reliability=_amount(row.get("reliability", row.get("reliability2")), 1),
        location=_location(row),
        host_id=identifier(row.get("host_id")),
        ends_at=_time(row.get("end_date")),
        row=_storable(dict(row), DEEPEST),
        cpu_cores=_amount(row.get("cpu_cores_effective"), MOST_CORES),
        compute_cap=_amount(row.get("compute_cap"), MOST_COMPUTE_CAP),
        direct=(number(row.get("direct_port_count")) or 0) >= 1,
    )


def _ssh_routes(row: Mapping[str, Any]) -> Iterator[tuple[str, int]]:
    """The direct route if port 22 is mapped, then the proxy's. Both go into command lines, so they are checked."""
    bindings = _list(_mapping(row.get("ports")).get("22/tcp"))
    if bindings and (port := identifier(_mapping(bindings[0]).get("HostPort"))):
        with suppress(ValueError):
            yield str(ipaddress.IPv4Address(_text(row.get("public_ipaddr")))), port
    host, port = _text(row.get("ssh_host")), identifier(row.get("ssh_port"))
    if port and re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9.-]{0,252}", host):
        yield host, port


def _status_message(row: Mapping[str, Any]) -> str:
    """Vast.ai's status message without secrets. Docker's errors can quote the container's environment."""
    values = [pair[-1] for pair in _list(row.get("extra_env")) if _list(pair)]
    text = _text(row.get("status_msg"))
    return redact(text, [v for v in values if isinstance(v, str) and len(v) >= SHORT] + NAMED_SECRET.findall(text))


def _specs(row: Mapping[str, Any]) -> Specs:
    """The rental's hardware. Its two text fields are kept only if well formed, so neither can hold a secret."""

    def figure(key: str, most: float) -> float:
        return _amount(row.get(key), most) or 0.0

    driver, address = _text(row.get("driver_version")), ""
    with suppress(ValueError):
        address = str(ipaddress.ip_address(_text(row.get("public_ipaddr")).partition("%")[0]))
    return Specs(
        cpu_ram_mb=round(figure("cpu_ram", MOST_RAM_MB)),
        gpu_ram_mb=round(figure("gpu_ram", MOST_RAM_MB)),
        gpu_frac=figure("gpu_frac", 1),
        gpu_mem_bw=figure("gpu_mem_bw", MOST_GB),
        cuda_version=figure("cuda_max_good", MOST_CUDA),
        driver_version=driver if re.fullmatch(r"[0-9.]{1,16}", driver) else "",
        inet_down_mbps=figure("inet_down", MOST_MBPS),
        inet_up_mbps=figure("inet_up", MOST_MBPS),
        mem_limit_gb=figure("mem_limit", MOST_GB),
        disk_space_gb=figure("disk_space", MOST_GB),
        reliability=figure("reliability", 1) or figure("reliability2", 1),
        public_ip=address,
        gpu_util=figure("gpu_util", 100 * MOST_GPUS),
        gpu_temp=figure("gpu_temp", MOST_CELSIUS),
        cpu_util=figure("cpu_util", 100 * MOST_CORES),
        mem_usage_gb=figure("mem_usage", MOST_GB),
    )


def parse_instance(row: object, now: datetime | None = None) -> Instance:
    row = _mapping(row)
    if not (instance_id := identifier(row.get("id"))):
        raise ValueError("an instance has no id")
    started_at, routes = _time(row.get("start_date")), tuple(_ssh_routes(row))
    if now and started_at and started_at - now > timedelta(days=1):
        started_at = None  # With a start in the future, no rent would be booked until then.
    return Instance(
        id=instance_id,
        label=_text(row.get("label")),
        machine_id=identifier(row.get("machine_id")),
        host_id=identifier(row.get("host_id")),
        gpu_name=_text(row.get("gpu_name")),
        num_gpus=_gpus(row),
        status=_text(row.get("actual_status")),
        intended=_text(row.get("intended_status")),
        message=_status_message(row),
        dph=_price(row.get("dph_total")),
        disk_dph=_disk_dph(row),
        downloaded_gb=_amount(row.get("inet_down_billed"), MOST_GB, KB_PER_GB),
        uploaded_gb=_amount(row.get("inet_up_billed"), MOST_GB, KB_PER_GB),
        download_per_gb=_price(row.get("inet_down_cost"), MOST_PER_GB),
        upload_per_gb=_price(row.get("inet_up_cost"), MOST_PER_GB),
        location=_location(row),
        image=_text(row.get("image_uuid")),
        ssh_command=next((f"ssh -p {port} root@{host}" for host, port in routes), ""),
        ssh_routes=routes,
        specs=_specs(row),
        started_at=started_at,
        ends_at=_time(row.get("end_date")),
    )


def parse_charge(row: object) -> Charge | None:
    """None for a charge that is not an instance's, such as a volume's, or whose amount is absurd."""
    row = _mapping(row)
    kind, _, suffix = _text(row.get("source")).partition("-")
    if kind and kind != "instance":
        return None
    instance_id, amount = identifier(suffix), number(row.get("amount"))
    if instance_id is None or amount is None:
        raise ValueError("a charge has no instance or no amount")
    if dollars(amount) is None:
        return None
    items = [_mapping(item) for item in _list(row.get("items"))]

    def total(*types: str) -> float:
        return sum((dollars(item.get("amount")) or 0.0 for item in items if item.get("type") in types), 0.0)

    label = _text(_mapping(row.get("metadata")).get("label"))
    return Charge(instance_id, label, amount, total("gpu"), total("disk"), total("bwd", "bwu"), _time(row.get("start")))


def parse_top_up(row: object) -> TopUp | None:
    """None for an invoice that added no credit."""
    row = _mapping(row)
    if row.get("type") != "credit":
        return None
    at, amount = _time(row.get("start")) or _time(row.get("when")), number(row.get("amount"))
    if at is None or amount is None:
        raise ValueError("a top-up has no time or no amount")
    return TopUp(at, -amount) if -MOST_DOLLARS <= amount < 0 else None
