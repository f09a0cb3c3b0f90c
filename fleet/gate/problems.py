"""The errors that an operator's order can meet. Each has a message that is fit to show, wherever it was given."""

from django.core.exceptions import ImproperlyConfigured

import curio
import vast
from fleet.gate.acting import NotWaiting
from fleet.gate.halts import NotStored
from fleet.operator.input_checks import Invalid, Refused
from fleet.rules.policy import PolicyError
from fleet.sync.adoption import BadAddress, NotAdoptable

_STATUSES = {
    422: (Invalid, PolicyError, BadAddress),
    409: (Refused, NotWaiting, NotAdoptable),
    502: (vast.VastError, curio.CurioError),
    503: (ImproperlyConfigured, NotStored),
}
PROBLEMS: tuple[type[Exception], ...] = sum(_STATUSES.values(), ())


def http_status(problem: object) -> int:
    return next((status for status, kinds in _STATUSES.items() if isinstance(problem, kinds)), 404)
