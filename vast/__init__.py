"""A client for Vast.ai, and its query language. Knows nothing of Django or Curio."""

from vast.budget import Budget, Usage
from vast.client import Client
from vast.clock import Clock, SystemClock
from vast.errors import (
    AccountRefused,
    AuthError,
    GpuTaken,
    InstanceGone,
    OfferGone,
    QuotaExceeded,
    RateLimited,
    Unclear,
    VastError,
)
from vast.query import Query, QueryError
from vast.rows import parse_offer
from vast.types import Charge, Instance, Offer, Specs, TopUp

__all__ = [
    "AccountRefused",
    "AuthError",
    "Budget",
    "Charge",
    "Client",
    "Clock",
    "GpuTaken",
    "Instance",
    "InstanceGone",
    "Offer",
    "OfferGone",
    "Query",
    "QueryError",
    "QuotaExceeded",
    "RateLimited",
    "Specs",
    "SystemClock",
    "TopUp",
    "Unclear",
    "Usage",
    "VastError",
    "parse_offer",
]
