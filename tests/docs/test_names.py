"""Every command, flag, setting, route and link that the manual names exists."""

import re
from functools import cache

import pytest
from django.core.management import get_commands, load_command_class
from django.urls import Resolver404, resolve

from fleet.rules.policy import Policy
from proofherd import doctor
from proofherd.web.api import api
from tests.docs.manual import FENCED, PAGES, ROOT, lines_in_blocks, page, sources, spans

COMMAND = re.compile(r"(?:^|\$\(|[&|;] |/bin/|sudo -u \w+ |[A-Z_]+=\S+ )(proofherd|make) ([^#&|;)>]*)")
VARIABLE = re.compile(r"\b(?:PROOFHERD|VAST|CURIO|DATABASE|REDIS)_[A-Z_]*[A-Z]\b(?!_)")
ROUTE = re.compile(r"(?:api )?(?:(GET|POST|PUT|PATCH|DELETE) )?'?(/[\w/{}<>$.-]*)")
PARAMETER = re.compile(r"\{\w+\}|<\w+>|\$\w+")
# Paths that are files, or another program's routes.
NOT_OURS = re.compile(r"/(bin|dev|etc|home|opt|proc|run|srv|tmp|usr|var|data)\b|/api/(v0|v1|webrpc)/|/chat/|/\{")


def mistakes(text, folder=ROOT / "docs"):
    code = spans(text) + lines_in_blocks(text)
    return [
        *_commands(code),
        *_variables(text),
        *_routes(spans(text) + lines_in_blocks(text, "sh")),
        *_links(text, folder),
    ]


def _commands(code):
    for program, rest in (found for line in code for found in COMMAND.findall(line)):
        name, *words = rest.split() or [""]
        if program == "make":
            if "=" not in name and not re.search(rf"^{re.escape(name)}:", (ROOT / "Makefile").read_text(), re.M):
                yield f"make {name}"
        elif name in get_commands():
            parser = load_command_class(get_commands()[name], name).create_parser("proofherd", name)
            flags = re.findall(r"(?<![\w-])--[\w-]+", rest)
            yield from (f"{name} {flag}" for flag in flags if flag not in parser._option_string_actions)
            keys = re.findall(r"(?:^| )['\"]?(\w+)=", re.sub(r"=(['\"]).*?\1", "=", " ".join(words)))
            yield from (
                f"policy {key}" for key in keys if name == "policy" and key not in {*Policy.model_fields, "key"}
            )
        elif not (name.isupper() or name in ("", "help", "--help", "--version")):
            yield f"proofherd {name}"


@cache
def _known_variables():
    files = [*sources("proofherd", "fleet", "agent", "curio", "vast", "worker", "sim"), ROOT / "worker/Dockerfile"]
    return {name for path in [*files, *ROOT.glob("docker-compose.yml")] for name in VARIABLE.findall(path.read_text())}


def _variables(text):
    passed_on = ("PROOFHERD_WORKER_", "PROOFHERD_NODE_")
    return (
        name for name in VARIABLE.findall(text) if name not in _known_variables() and not name.startswith(passed_on)
    )


@cache
def _methods():
    return {PARAMETER.sub("1", path): set(verbs) for path, verbs in api.get_openapi_schema()["paths"].items()}


def _routes(code):
    for found in filter(None, map(ROUTE.match, code)):
        method, path = found[1], PARAMETER.sub("1", found[2])
        if NOT_OURS.match(found[2]) or (path.endswith("/") and path.startswith(("/api/", "/static/"))):
            continue
        try:
            resolve(path)
        except Resolver404:
            yield path
        if method and path in _methods() and method.lower() not in _methods()[path]:
            yield f"{method} {path}"


def _links(text, folder):
    for target in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", FENCED.sub("", text)):
        name, _, anchor = target.partition("#")
        if name and not (folder / name).exists():
            yield target
        elif anchor:
            headings = re.findall(r"^#+ (.*)", (folder / name).read_text() if name else text, re.M)
            if anchor not in (re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings):
                yield target


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_all_that_a_page_names_exists(path):
    assert mistakes(path.read_text(), path.parent) == []


def test_the_readme_leads_to_every_page():
    linked = set(re.findall(r"\]\(docs/([\w-]+\.md)\)", PAGES[0].read_text().partition("## The manual")[2]))
    assert linked == {path.name for path in PAGES[1:]}


def test_each_page_that_the_source_names_exists():
    others = [*ROOT.glob("deploy/*"), ROOT / ".env.example", ROOT / "docker-compose.yml", ROOT / "worker/Dockerfile"]
    files = [*sources("proofherd", "fleet", "agent", "curio", "vast", "worker", "sim"), *others]
    named = {(path, name) for path in files for name in re.findall(r"\bdocs/[\w-]+\.md", path.read_text())}
    assert named
    assert [(path, name) for path, name in named if not (ROOT / name).exists()] == []


def test_each_kind_of_mistake_is_found():
    text = """`proofherd heal`, `make cake`, `proofherd cycle --jason`, `proofherd policy mode=auto max_dhp=1`,
    `PROOFHERD_HOEM`, `GET /api/nothing/{id}`, `DELETE /api/status`, [a](gone.md), [b](runbook.md#gone)"""
    assert mistakes(text) == [
        *("proofherd heal", "make cake", "cycle --jason", "policy max_dhp", "PROOFHERD_HOEM"),
        *("/api/nothing/1", "DELETE /api/status", "gone.md", "runbook.md#gone"),
    ]


def test_the_assumptions_name_each_of_doctors_checks_on_the_outside_and_no_other():
    rows = [line.split("|")[-2] for line in page("assumptions.md").splitlines() if line.startswith("|")]
    named = {name for row in rows for name in spans(row) if name[0].isupper() and not VARIABLE.match(name)}
    assert named == {subject for subject, check, _ in doctor.checks() if check.__module__ != doctor.install.__name__}
