"""A scripted OpenAI-compatible server on loopback, as strict about histories as a real provider.

    model.script(call("follow_plan"), "Rented nine.")

A reply is text, a call, a list of text and calls, an HTTP status to fail with, or a function of the request that gives
one of these. Once the script is spent, `model.default` answers.
"""

import itertools
import json
import re
import threading
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from agent.llm.provider import litellm

_ids = itertools.count(1)


def call(name, raw=None, id=None, **arguments):
    """`raw` is sent in place of the arguments' JSON."""
    function = {"name": name, "arguments": json.dumps(arguments) if raw is None else raw}
    return {"id": f"call_{next(_ids)}" if id is None else id, "type": "function", "function": function}


def follow(request):
    """A model that always agrees: `model.default = follow`."""
    return "I followed the plan." if request["messages"][-1]["role"] == "tool" else call("follow_plan")


def folding(request):
    """Whether it asks for a running summary."""
    return "tools" not in request


def text_of(request):
    return "\n".join(message.get("content") or "" for message in request["messages"])


def tokens_in(request):
    """By litellm's own count, which shares no code with ours."""
    return litellm().token_counter("gpt-4", messages=request["messages"], tools=request.get("tools"))


def objection(request):
    """Why a provider would refuse this request, if it would."""
    owed, used = set(), set()
    for message in request["messages"]:
        if message["role"] == "tool":
            if message.get("tool_call_id") not in owed:
                return "a tool result answers no call"
            owed.remove(message["tool_call_id"])
        elif owed:
            break
        if not (message.get("content") or "").strip() and not message.get("tool_calls"):
            return "a message is empty"
        for made in message.get("tool_calls") or ():
            if not made.get("id") or made["id"] in used:
                return "a call's id is missing or repeated"
            if not _well_formed(made["function"]):
                return "a call's name or arguments are malformed"
            owed.add(made["id"])
            used.add(made["id"])
    if owed:
        return "a call has no result"
    return "the last message is the assistant's" if request["messages"][-1]["role"] == "assistant" else None


def _well_formed(function):
    try:
        return re.fullmatch(r"[\w-]{1,64}", function["name"], re.A) and type(json.loads(function["arguments"])) is dict
    except ValueError:
        return False


def text_and_calls(reply):
    parts = reply if isinstance(reply, list) else [reply]
    return " ".join(part for part in parts if isinstance(part, str)), [part for part in parts if isinstance(part, dict)]


class ScriptedModel(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.env = {"PROOFHERD_MODEL": "openai/scripted", "PROOFHERD_MODEL_URL": self.url}
        self.replies, self.requests, self.rejected = deque(), [], []
        self.default = "Nothing to do."
        self.error_text = "The server is overloaded."

    def script(self, *replies):
        self.replies.extend(replies)

    @property
    def results(self):
        """The tool results of the latest turn."""
        turn = itertools.takewhile(lambda message: message["role"] != "user", self.requests[-1]["messages"][::-1])
        return [message["content"] for message in turn if message["role"] == "tool"][::-1]

    def answer(self, path, request):
        self.requests.append(request)
        if problem := objection(request) or (path != "/v1/chat/completions" and path) or request.get("stream"):
            self.rejected.append(problem)
            return 400, {"error": {"message": problem, "type": "invalid_request_error"}}
        reply = self.next_reply(request)
        if isinstance(reply, int):
            return reply, {"error": {"message": self.error_text, "type": "server_error"}}
        return self.completion(request, *text_and_calls(reply))

    def next_reply(self, request):
        reply = self.replies.popleft() if self.replies else self.default
        return reply(request) if callable(reply) else reply

    def completion(self, request, text, calls):
        message = {"role": "assistant", "content": text or None, **({"tool_calls": calls} if calls else {})}
        return 200, {
            "id": f"chatcmpl-{len(self.requests)}",
            "object": "chat.completion",
            "created": 0,
            "model": request["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}],
            "usage": {"prompt_tokens": 1000, "completion_tokens": 50, "total_tokens": 1050},
        }


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        status, reply = self.server.answer(self.path, json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        body = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture(autouse=True)
def _no_waking(settings):
    """A message leaves no tick in a broker, unless a test asks for it."""
    settings.CELERY_APP = ""


@pytest.fixture
def model(settings):
    """Also sets the settings; give `model.env` to a subprocess. An invalid request fails the test."""
    with ScriptedModel() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        settings.MODEL, settings.MODEL_URL, settings.MODEL_KEY = server.env["PROOFHERD_MODEL"], server.url, ""
        yield server
        server.shutdown()
    assert not server.rejected
