"""The errors that an operator's order can meet. Each has a message that is fit to show, wherever it was given."""

from django.core.exceptions import ImproperlyConfigured

import curio
import vast
from fleet.gate.acting import NotWaiting
from fleet.gate.halts import NotStored
from fleet.operator.input_checks import Invalid, Refused
from fleet.rules.policy import PolicyError
from fleet.sync.adoption import BadAddress, NotAdoptable

_INVALID = (Invalid, PolicyError, BadAddress)
_REFUSED = (Refused, NotWaiting, NotAdoptable)
_OUTAGES = (vast.VastError, curio.CurioError)
_OURS = (ImproperlyConfigured, NotStored)
PROBLEMS = (*_INVALID, *_REFUSED, *_OUTAGES, *_OURS)
_STATUSES = {422: _INVALID, 409: _REFUSED, 502: _OUTAGES, 503: _OURS}


def http_status(problem: object) -> int:
    return next((status for status, kinds in _STATUSES.items() if isinstance(problem, kinds)), 404)
