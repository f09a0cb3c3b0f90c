"""The machines' records, as the rules see them."""

import json
from collections.abc import Iterator, Mapping
from functools import cached_property, lru_cache

from django.db.models import QuerySet, TextField
from django.db.models.functions import Cast

from fleet.models import Record
from fleet.models.machines import parse_belief
from fleet.rules import record as rules
from fleet.rules.record import Config


class Beliefs(Mapping[Config, rules.Record]):
    """Most passes and pages need only the rented machines' records, so the others are read when first asked for."""

    def __init__(self, rented: list[Config]) -> None:
        self._rented = _beliefs(Record.objects.filter(machine__in=[config.machine_id for config in rented]))

    @cached_property
    def _all(self) -> dict[Config, str]:
        return _beliefs(Record.objects.all()) | self._rented

    def __getitem__(self, config: Config) -> rules.Record:
        return _parsed(self._rented.get(config) or self._all[config])

    def __iter__(self) -> Iterator[Config]:
        return iter(self._all)

    def __len__(self) -> int:
        return len(self._all)


def _beliefs(records: QuerySet[Record]) -> dict[Config, str]:
    rows = records.values_list("machine_id", "gpu_name", "num_gpus", Cast("evidence", TextField()))
    return {Config(machine, gpu, count): evidence for machine, gpu, count, evidence in rows}


@lru_cache(maxsize=4096)
def _parsed(evidence: str) -> rules.Record:
    return parse_belief(json.loads(evidence))
