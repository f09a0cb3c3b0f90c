"""Turns what litellm raises into a kind of failure, in plain words."""

import re

from django.conf import settings

from agent.llm.loop import ModelError
from agent.llm.provider import litellm
from agent.text import one_line

ERROR_LIMIT = 300
PASSING = (408, 429, 500, 502, 503, 504, 529)
TOO_LONG = re.compile(r"context[ _]?(window|length|size)|prompt is too long", re.I)
FILTERED = re.compile(r"content[ _]?(filter|policy|management|moderation)|usage policy", re.I)
UNREACHABLE = re.compile(r"connection (error|refused|reset)|\[Errno -?\d+\]|\[SSL|server disconnected", re.I)
NO_CREDIT = re.compile(r"insufficient[ _](quota|balance|credit|funds)|credit balance|exceeded your current quota", re.I)
BAD_KEY = re.compile(r"api[ _-]?key", re.I)
NO_TOOLS = re.compile(r"not support (tool|function)|support tool use|--jinja|--enable-auto-tool-choice", re.I)
WRAPPING = re.compile(r"\A(?:[\w.]*(?:Error|Exception)\b[\s:-]*|Error code: \d+ - )+")
AFTERWORD = re.compile(r"(Traceback \(most recent call last\)|Handle with `litellm).*", re.S)
QUOTED = re.compile(r"""["'](?:message|error|detail)["']\s*:\s*(["'])((?:\\.|(?!\1)[^\\])+)\1""")


class TooLong(ModelError):
    """The request does not fit, by our count or by the provider's."""


class Filtered(ModelError):
    """The provider has refused something that the request says."""


class Passing(ModelError):
    """A temporary failure: the same request may succeed later."""


def explained(error: Exception) -> ModelError:
    if isinstance(error, ModelError):
        return error
    kind, cause = _cause(error)
    text = AFTERWORD.sub("", str(error))
    said = quoted[2].replace("\\n", " ").replace("\\", "") if (quoted := QUOTED.search(text)) else text
    said = one_line(WRAPPING.sub("", said), ERROR_LIMIT)
    return kind(f"{cause} ({said.rstrip('.')})" if said else cause)


def _cause(error: Exception) -> tuple[type[ModelError], str]:
    text, status, library = str(error), getattr(error, "status_code", None), litellm()
    if isinstance(error, library.ContextWindowExceededError) or TOO_LONG.search(text):
        return TooLong, "the request is too long for it; check PROOFHERD_MODEL_WINDOW"
    if isinstance(error, library.Timeout):
        return Passing, f"it did not answer in {settings.MODEL_TIMEOUT} seconds; check PROOFHERD_MODEL_TIMEOUT"
    if UNREACHABLE.search(text):
        return Passing, "its server cannot be reached; check the network and PROOFHERD_MODEL_URL"
    if status == 402 or (status != 429 and NO_CREDIT.search(text)):
        return ModelError, "the account with its provider has no credit"
    if status == 429:
        return Passing, "the account has reached its provider's rate limit or quota"
    if status in (401, 403) or BAD_KEY.search(text):
        return ModelError, "its provider refuses the key; check PROOFHERD_MODEL_KEY"
    if NO_TOOLS.search(text):
        return ModelError, "it cannot call tools; choose another model, or turn them on in its server"
    if status == 404:
        return ModelError, "its provider knows no such model or address; check PROOFHERD_MODEL and PROOFHERD_MODEL_URL"
    if status in PASSING:
        return Passing, "its provider failed or is overloaded"
    if isinstance(error, library.ContentPolicyViolationError) or FILTERED.search(text):
        return Filtered, "the provider's content filter refused the request"
    return ModelError, "its provider refused the request" if status else "its reply could not be read"
