import json
import re
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser

import vast
from fleet.clients import connect_without_curio
from fleet.models import current_policy
from fleet.readouts.quotes import Quote, Quoted, quote
from fleet.rules.policy import PolicyError
from fleet.rules.words import counted

# Each heading, with the side that its column is aligned to.
COLUMNS = {
    "Offer": "<", "Machine": "<", "GPUs": "<", "RAM GB": ">", "vCPUs": ">", "$/h": ">",
    "Proofs/h": ">", "Likely": "<", "Basis": "<", "$/1,000": ">", "Place": "<",
}  # fmt: skip


class Command(BaseCommand):
    help = "Show the machines that the plan would rent now, and their cost. It rents nothing."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--rate", metavar="N", help="proofs per hour; the default is the policy's target_rate")
        parser.add_argument("--json", action="store_true", dest="as_json", help="print one JSON object")

    def handle(self, *args: Any, rate: str | None, as_json: bool, **options: Any) -> None:
        wanted = _rate(rate)
        try:
            made = quote(connect_without_curio(), wanted)
        except vast.VastError as error:
            raise CommandError(str(error)) from None
        self.stdout.write(json.dumps(asdict(made)) if as_json else "\n".join(_lines(made)))


def _rate(text: str | None) -> float:
    # A quote prints a thousand as 1,000, so it accepts that form too.
    changes = {} if text is None else {"target_rate": re.sub(r"(?<=\d),(?=\d{3}\b)", "", text)}
    try:
        rate = current_policy().changed(changes).target_rate
    except PolicyError as error:
        raise CommandError(f"--rate, in proofs per hour, {error.problems['target_rate']}.", returncode=2) from None
    if not rate:
        raise CommandError("There is nothing to quote for 0 proofs per hour. Give a --rate above 0.", returncode=2)
    return rate


def _lines(made: Quote) -> Iterator[str]:
    taken = counted(len(made.machines), "machine") if made.machines else "nothing"
    yield f"For {made.rate:,g} proofs/h it would rent {taken}, from {counted(made.offers_found, 'offer')} found."
    if made.machines:
        rows = [list(COLUMNS), *map(_cells, made.machines)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        formats = [f"{side}{width}" for side, width in zip(COLUMNS.values(), widths, strict=True)]
        yield from ("", *("  ".join(map(format, row, formats)).rstrip() for row in rows), "")
        yield f"Expected rate     {made.expected_rate:,.0f} proofs/h"
        yield f"Per hour          ${made.dph:,.2f}, with disks and the proofs' traffic"
        yield (
            f"Per 1,000 proofs  ${made.running_usd_per_1000:,.2f} while running; "
            f"${made.usd_per_1000:,.2f} with boots and likely failures, as in the table"
        )
        yield f"Once              ${made.download_usd:,.2f} to download the image and the proof parameters"
        yield "\nFour such machines in five should fall in the likely range. Nothing was rented."
    if remarks := made.shortfall + made.warnings:
        yield from ("", *remarks)


def _cells(machine: Quoted) -> list[str]:
    return [
        str(machine.offer_id),
        str(machine.machine_id),
        f"{machine.num_gpus}x {machine.gpu_name}",
        *(f"{size:,.0f}" if size else "?" for size in (machine.ram_gb, machine.cpu_cores)),
        f"{machine.dph:,.2f}",
        f"{machine.expected_rate:,.0f}",
        "{:,.0f} to {:,.0f}".format(*machine.likely_rates),
        machine.rate_basis,
        f"{machine.usd_per_1000:,.2f}",
        machine.location,
    ]
