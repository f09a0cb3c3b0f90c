"""Schemathesis, seeded, against our own OpenAPI document. FUZZ_EXAMPLES=50 looks harder."""

import os
from copy import deepcopy

import pytest
import schemathesis
from django.core import signals
from django.core.wsgi import get_wsgi_application
from django.db import DataError, close_old_connections, connection, transaction
from hypothesis import HealthCheck, Phase, given, seed, settings
from schemathesis.checks import not_a_server_error
from schemathesis.core.failures import FailureGroup
from schemathesis.specs.openapi import checks

from fleet.models import Action, Offer, Token
from fleet.operator import alerts, schedule
from fleet.operator.input_checks import UNSTORABLE
from fleet.rules.concerns import Concern, Severity

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 3))
CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]
# What chance would seldom try. Each goes into each field of its type, in a request that is otherwise sound.
EDGES = {
    "string": ["a\0b", "a\ud800b", "9" * 400],
    "integer": [2**31, 2**63 - 1, 2**63, -1],
    "number": [1e308, 5e-324, 10**400],
    "date": ["0001-01-01", "9999-12-31"],
    "date-time": ["0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59"],
    "object": [{"a\0": "\ud800"}],
    "array": [["a\0b"]],
}


def as_strict_as_postgresql(execute, sql, values, many, context):
    for value in () if many else values or ():
        if isinstance(value, str) and (UNSTORABLE.search(value) or "\\u0000" in value or "\\ud800" in value):
            raise DataError(f"PostgreSQL would refuse {value!r}")
    return execute(sql, values, many, context)


@pytest.fixture
def real(worker, operator):
    """Values that get a request past its look-ups, by field name."""
    now, machine = worker.herd.clock.now(), worker.row.machine_id
    worker.post("/register", {"label": worker.label})
    worker.post("/heartbeat", {"cuzk": {}})  # With none, its route rightly answers 502.
    worker.herd.policy(mode="approve", min_instances=3)
    worker.herd.run(minutes=5)
    return {
        **dict.fromkeys(("uuid", "X-Instance-UUID"), worker.uuid),
        **dict.fromkeys(("instance_id", "vast_id"), worker.id),
        **dict.fromkeys(("text", "note", "name"), "Words."),
        "label": worker.label,
        "rate": 50.0,
        "machine_id": machine,
        "offer_id": Offer.objects.exclude(machine_id=machine).last().id,
        "action_id": Action.objects.first().pk,
        "alert_id": alerts.raise_alert(Concern("test", Severity.INFO, "Hello."), "test", now).pk,
        "note_id": operator.post(f"/api/machine-notes/{machine}", {"note": "Loud."}).json()["id"],
        "entry_id": operator.post("/api/agent/knowledge", {"text": "Be thrifty."}).json()["id"],
        "token_id": Token.objects.get().pk,
        "change_id": schedule.add({"max_dph": 9}, "test", now, weekly="Sat-Sun").pk,
    }


@pytest.fixture
def document(operator):
    return operator.get("/api/openapi.json").json()


@pytest.fixture
def application(real, document):
    """As Django's test client does, keep the test's connection open between requests. That client undoes this."""
    ends = (signals.request_started, signals.request_finished)
    for signal in ends:
        signal.disconnect(close_old_connections)
    with connection.execute_wrapper(as_strict_as_postgresql):
        yield get_wsgi_application()
    for signal in ends:
        signal.connect(close_old_connections)


def drawn(operation, mode):
    cases = []

    @seed(5)
    @settings(
        max_examples=EXAMPLES, database=None, deadline=None, phases=[Phase.generate], suppress_health_check=HealthCheck
    )
    @given(operation.as_strategy(generation_mode=mode))
    def draw(case):
        cases.append(case)

    draw()
    return cases


def fields(operation, document):
    """(where, name, schema, required) for each parameter, and each field of a JSON body."""
    raw, places = operation.definition.raw, {"path": "path_parameters", "query": "query", "header": "headers"}
    found = [(places[each["in"]], each["name"], each["schema"], each["required"]) for each in raw["parameters"]]
    body = raw.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema", {})
    for option in (body, *body.get("anyOf", ()), *body.get("allOf", ())):
        model = document["components"]["schemas"].get(option.get("$ref", "").rpartition("/")[2], {})
        needed = model.get("required", ())
        found += [("body", name, schema, name in needed) for name, schema in model.get("properties", {}).items()]
    return found


def cases_for(operation, document, real):
    known = fields(operation, document)
    cases = drawn(operation, schemathesis.GenerationMode.POSITIVE) if known else [operation.Case()]
    yield from cases
    sound = {}
    for where, name, _, required in known:
        part = sound.setdefault(where, {})
        if required or name == "vast_id":
            part[name] = real[name] if name in real else getattr(cases[0], where)[name]
    if "body" in sound:
        sound["media_type"] = "application/json"
    ids = {where: sound[where] for where in ("path_parameters", "headers") if where in sound}
    for case in cases[1:]:
        yield operation.Case(query=case.query, body=case.body, media_type=case.media_type, **deepcopy(ids))
    yield operation.Case(**deepcopy(sound))
    for where, name, schema, _ in known:
        kind = schema.get("anyOf", [schema])[0]
        for edge in EDGES.get(kind.get("format") or kind.get("type"), ()):
            if where == "body" or "\ud800" not in str(edge):  # An address cannot carry a lone surrogate.
                yield operation.Case(**deepcopy(sound) | {where: sound[where] | {name: edge}})


def test_no_request_gets_a_server_error_or_a_reply_outside_the_schema(real, worker, operator, document, application):
    schema = schemathesis.openapi.from_dict(deepcopy(document))
    schema.app = application
    faults, never_worked = {}, set()
    offers = list(Offer.objects.filter(machine_id__gt=3).values_list("id", flat=True))
    for operation in (result.ok() for result in schema.get_all_operations()):
        caller = worker if "worker" in operation.tags else operator
        never_worked.add(operation.label)
        for case in cases_for(operation, document, real):
            if isinstance(case.body, dict) and case.body.get("offer_id") == real["offer_id"]:
                case.body["offer_id"] = offers.pop()  # The simulator is not rolled back, and a taken offer is a 502.
            with transaction.atomic():
                response = case.call(headers={"Authorization": f"Bearer {caller.token}"})
                transaction.set_rollback(True)
            if response.status_code < 300:
                never_worked.discard(operation.label)
            try:
                case.validate_response(response, checks=CHECKS)
            except FailureGroup as group:
                sent = ascii((case.path_parameters, case.query, case.body))[:200]
                faults.setdefault(operation.label, []).append(f"{sent}: {str(group.exceptions[0])[:300]}")
    assert not faults, "\n".join(f"{label} {fault}" for label, found in faults.items() for fault in found[:3])
    assert len(never_worked) <= 10, never_worked  # Or it has tested little but refusals.
