"""A Vast.ai account in the world: its instances, its credit, and the rows that describe them."""

import math
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from hashlib import sha256

from sim.market import DOWNLOAD_GB, Machine, listing_of
from sim.wire import Json
from sim.world import Rental, World

FIRST_OFFER_ID = 10_000_000
REISSUE_STEP = 100_000_000  # from one id of an offer to its next
GPU_SHARE = 0.5  # each offer is half of its host, so an instance's cpu_ram is not the offer's
# Minutes after a create or a stop.
REPORTS_AFTER, RUNS_AFTER, PULL_GIVES_UP_AFTER, STOP_SHOWS_AFTER = 1, 4, 7, 1
PLACES = ("Washington, US", "Sweden, SE", ", US", "Quebec, CA", None)


@dataclass(frozen=True)
class Hitch:
    """What a new instance's row shows before its container starts. The message may hold {image} and {minute}."""

    status: str
    message: str
    minutes: float = math.inf  # how long until the container starts after all
    stops: bool = False  # whether Vast.ai gives up on it


NO_SUCH_IMAGE = "Error response from daemon: manifest for {image} not found"
NO_LOGIN = Hitch("loading", "Error response from daemon: pull access denied for {image}", stops=True)


@dataclass
class Contract:
    """A rental as Vast.ai knows it."""

    rental: Rental
    label: str | None = None
    image: str = ""
    env: dict[str, str] = field(default_factory=dict)
    onstart: str | None = None
    disk_gb: float = 250
    hitch: Hitch | None = None
    log: str = ""
    ssh_keys: list[str] = field(default_factory=list)
    ssh_at: tuple[str, int] | None = None  # the address of a test's own sshd, which stands in for the rental's

    @property
    def dedicated(self) -> bool:
        return self.env.get("PROOFHERD_LAYOUT") == "dedicated"

    def held_up(self, now: float) -> Hitch | None:
        return self.hitch if self.hitch and now - self.rental.created < self.hitch.minutes else None

    def secret(self, purpose: str) -> str:
        return f"{purpose}-{sha256(str(self.rental.id).encode()).hexdigest()[:32]}"


class Account:
    def __init__(self, world: World, start: datetime, credit: float) -> None:
        self.world = world
        self.epoch = start.timestamp()
        self.contracts: dict[int, Contract] = {}  # destroyed ones too, for their charges
        self.top_ups = [(self.epoch, credit)]
        self.adjustment = 0.0
        self.hitch: Hitch | None = None
        self.hitches = 0.0  # how many of the next creates get that hitch
        self.reissues: Counter[int] = Counter()  # by machine
        # The world treats each slice as a machine. This maps its id to the machine that Vast.ai shows, and its GPUs.
        self.slices: dict[int, tuple[int, frozenset[int]]] = {}

    def unix(self, minutes: float) -> float:
        return round(self.epoch + minutes * 60, 6)

    @property
    def now(self) -> float:
        return self.unix(self.world.now)

    @property
    def credit(self) -> float:
        paid = sum(amount for _, amount in self.top_ups) + self.adjustment
        return paid - self.world.spent() - self.world.spent(foreign=True)

    def open(self) -> list[Contract]:
        return [self.contracts[id] for id in self.world.rentals if id in self.contracts]

    def enforce(self) -> None:
        """Stop what Vast.ai stops unasked, and withhold each slice whose GPUs another has taken."""
        broke = self.credit <= 0
        for contract in self.open():
            late = self.world.now - contract.rental.created >= PULL_GIVES_UP_AFTER
            if broke or (late and contract.hitch and contract.hitch.stops):
                self.world.halt(contract.rental)
        until = self.world.taken_until
        until.update({id: 0 for id in self.slices if until[id] == math.inf})
        taken = [place for id, place in self.slices.items() if not self.world.is_free(id)]
        for id, (box, gpus) in self.slices.items():
            if self.world.is_free(id) and any(box == other and gpus & used for other, used in taken):
                until[id] = math.inf

    def offer_id(self, machine_id: int) -> int:
        return FIRST_OFFER_ID + machine_id + REISSUE_STEP * self.reissues[machine_id]

    def offered_as(self, offer_id: int) -> Machine | None:
        return next((machine for id, machine in self.world.machines.items() if self.offer_id(id) == offer_id), None)

    def offer_row(self, machine: Machine, disk_gb: float) -> Json:
        s = self.world.settings
        listing = listing_of(machine, s)
        base, disk = machine.price - listing.disk_dph(s.disk_gb), listing.disk_dph(disk_gb)
        gpu_ram, per_gb = round(listing.gpu_ram_gb * 1000), listing.download_per_gb
        box, gpus = self.slices.get(machine.id, (machine.id, range(listing.num_gpus)))
        # Nothing here depends on the machine's hidden kind or speed.
        return {
            **dict.fromkeys(("id", "ask_contract_id"), self.offer_id(machine.id)),
            "bundle_id": 3 * FIRST_OFFER_ID + machine.id,
            "machine_id": box,
            "host_id": 500 + box // 3,
            "gpu_name": machine.gpu,
            "num_gpus": listing.num_gpus,
            "gpu_frac": GPU_SHARE,
            "gpu_ids": [box * 16 + n for n in sorted(gpus)],
            "gpu_ram": gpu_ram,
            "gpu_total_ram": gpu_ram * listing.num_gpus,
            "gpu_mem_bw": 880.0,
            "gpu_arch": "nvidia",
            "compute_cap": listing.compute_cap,
            "cuda_max_good": listing.cuda,
            "driver_version": "580.65.06",
            "driver_vers": 580065006,
            "os_version": "22.04",
            "cpu_arch": "amd64",
            "cpu_ram": round(listing.ram_gb * 1000),
            "cpu_cores": round(listing.cores / GPU_SHARE),
            "cpu_cores_effective": float(listing.cores),
            "has_avx": 1,
            "disk_space": float(listing.disk_space),
            "disk_bw": 2400.0,
            "inet_down": float(listing.inet_down),
            "inet_up": 600.0,
            "dph_base": round(base, 10),
            "dph_total": round(base + disk, 10),
            "min_bid": round(base * 0.8, 4),
            "storage_cost": listing.storage_cost,
            "storage_total_cost": disk,
            **dict.fromkeys(("inet_down_cost", "inet_up_cost"), per_gb),
            **dict.fromkeys(("internet_down_cost_per_tb", "internet_up_cost_per_tb"), per_gb * 1024),
            **dict.fromkeys(("reliability", "reliability2"), 0.99),
            "verification": listing.verification,
            "hosting_type": 1 if box % 2 else None,
            "direct_port_count": 98,
            "static_ip": True,
            "public_ipaddr": f"192.0.2.{box // 3 % 250 + 1}\n",
            "geolocation": PLACES[box % len(PLACES)],
            "start_date": None,
            "end_date": self.now + machine.contract_hours * 3600,
            "duration": machine.contract_hours * 3600,
            "rentable": self.world.is_free(machine.id) if machine.id in self.world.machines else False,
            "rented": False,
            "is_bid": False,
            "external": None,
        }

    def instance_row(self, contract: Contract) -> Json:
        rental = contract.rental
        row = self.offer_row(rental.machine, contract.disk_gb)
        for offer_only in ("ask_contract_id", "bundle_id", "rented"):
            del row[offer_only]
        status, message = self._status(contract)
        stopped = rental.stopped is not None
        goal = "stopped" if stopped and not rental.start_queued else "running"
        up = status == "running"
        address, port = contract.ssh_at or (row["public_ipaddr"], 40000 + rental.id % 20000)
        return row | {
            "public_ipaddr": address,
            "id": rental.id,
            "label": contract.label,
            "actual_status": status,
            "status_msg": message,
            "intended_status": goal,
            "cur_state": "stopped" if stopped else "running",
            "next_state": goal,
            "ports": {"22/tcp": [{"HostIp": ip, "HostPort": str(port)} for ip in ("0.0.0.0", "::")]} if up else None,
            **dict.fromkeys(("direct_port_start", "direct_port_end"), port if up else -1),
            "ssh_host": address if contract.ssh_at else "ssh7.vast.invalid",
            "ssh_port": port if contract.ssh_at else port - 30000,
            "start_date": self.unix(rental.created),
            "end_date": self.unix(rental.ends),
            "duration": (rental.ends - self.world.now) * 60,
            "dph_base": round(rental.gpu_dph, 10),
            "dph_total": round(rental.gpu_dph + rental.disk_dph, 10),
            "disk_space": contract.disk_gb,
            "cpu_ram": row["cpu_ram"] / GPU_SHARE,
            "mem_limit": row["cpu_ram"] * 0.96 / 1000 if up else None,
            "gpu_util": 100.0 if status in ("running", "exited") else None,  # says nothing of real use
            "gpu_temp": 61.0 if up else None,
            "cpu_util": 35.0 if up else None,
            "mem_usage": row["cpu_ram"] * 0.6 / 1000 if up else None,
            **dict.fromkeys(("disk_usage", "disk_util"), -1),
            "inet_down_billed": 1e6 * self._downloaded_gb(rental, row["inet_down_cost"]) if status else None,
            "inet_up_billed": 0.0 if status else None,
            "image_uuid": contract.image,
            "image_runtype": "ssh ssh_direc ssh_proxy",
            "onstart": contract.onstart,
            "extra_env": [list(pair) for pair in contract.env.items()],
            "jupyter_token": contract.secret("jupyter"),
        }

    def _downloaded_gb(self, rental: Rental, per_gb: float) -> float:
        """The GB for the row's counter. Every boot's download costs the same, so the GB follow from the price."""
        boot = rental.download_usd / per_gb if per_gb else DOWNLOAD_GB
        return boot + rental.proofs * self.world.settings.proof_gb

    def _status(self, contract: Contract) -> tuple[str | None, str | None]:
        rental, now = contract.rental, self.world.now
        started = f"success, running {contract.image}/ssh"
        age = RUNS_AFTER if rental.booted_step <= self.world.steps else now - rental.created
        if rental.offline:
            return "offline", started
        if age < REPORTS_AFTER:
            return None, None
        if hitch := contract.held_up(now):
            return hitch.status, hitch.message.replace("{image}", contract.image).replace("{minute}", f"{age:.0f}")
        if rental.stopped is not None and now - rental.stopped >= STOP_SHOWS_AFTER:
            return "exited", started
        return ("loading", f"Pulling from {contract.image}") if age < RUNS_AFTER else ("running", started)

    def charge_row(self, contract: Contract, since: float, until: float) -> Json | None:
        """The contract's charges between two Unix times, or None if it did not exist then."""
        rental = contract.rental
        begin = max(rental.created, (since - self.epoch) / 60)
        end = min(self.world.now if rental.destroyed is None else rental.destroyed, (until - self.epoch) / 60)
        if begin > end:
            return None
        bill = rental.bill(end, begin)
        items = {"gpu": bill.gpu, "disk": bill.disk, "bwd": bill.download, "bwu": 0}
        return {
            "start": self.unix(begin),
            "end": self.unix(end),
            "type": "instance",
            "source": f"instance-{rental.id}",
            "description": f"Instance {rental.id} charges",
            "amount": round(bill.total, 3),
            "metadata": {"label": contract.label} if contract.label else {},
            "items": [{"type": kind, "amount": round(amount, 3)} for kind, amount in items.items()],
        }
