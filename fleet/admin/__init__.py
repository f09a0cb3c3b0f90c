"""Each module registers the models of its namesake in fleet.models."""

from fleet.admin import (  # noqa: F401
    access,
    actions,
    alerts,
    control,
    diagnoses,
    earnings,
    instances,
    legacy,
    logins,
    machines,
    money,
    nodes,
    notes,
    notices,
    reports,
    schedule,
    trends,
    work,
)
