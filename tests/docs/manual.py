"""Reads the manual as a test needs it."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)


def page(name):
    return (ROOT / "docs" / name).read_text()


def lines_in_blocks(text, language=None):
    blocks = [body for kind, body in FENCED.findall(text) if language in (None, kind)]
    return [line.strip() for body in blocks for line in body.replace("\\\n", " ").splitlines()]


def spans(text):
    return [span.replace("\\|", "|") for span in re.findall(r"`([^`\n]+)`", FENCED.sub("", text))]


def sources(*packages):
    return [path for package in packages for path in (ROOT / package).rglob("*.py") if "migrations" not in path.parts]
