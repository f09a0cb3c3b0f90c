"""Outward: every change to the fleet, whoever asks for it."""

from fleet.gate.acting import Asker, NotWaiting, Request, act

__all__ = ["Asker", "NotWaiting", "Request", "act"]
