"""Providers on loopback. Each speaks its own wire format, and refuses what its documents or its users say it refuses.

provider = serve(DeepSeek)
provider.script(call("get_perf"), "All is well.")
"""

import base64
import hashlib
import json
import re
import threading
import uuid
from contextlib import ExitStack

import pytest

from agent.llm.provider import litellm
from tests.support.model import ScriptedModel, objection, text_and_calls, tokens_in


class Refusal(Exception):
    pass


def need(condition, why):
    if not condition:
        raise Refusal(why)


def signature():
    return base64.b64encode(uuid.uuid4().bytes * 3).decode()


def since(messages, is_users):
    """The current turn: all that follows the user's last words."""
    return messages[max(index for index, message in enumerate(messages) if is_users(message)) + 1 :]


class Provider(ScriptedModel):
    """OpenAI's format and rules."""

    name, path = "openai/x", "/v1/chat/completions"
    thinking, thinking_tokens = "I should look first.", 10
    window = 10**6  # What does not fit is dropped in silence.

    def __init__(self):
        super().__init__()
        self.given = {}  # what must come back, by the call's id

    def answer(self, path, request):
        self.requests.append(request)
        try:
            need(path.partition("?")[0].endswith(self.path) and not request.get("stream"), f"No route {path}")
            self.check(request)
        except Refusal as refusal:
            self.rejected.append(str(refusal))
            return 400, {"error": {"message": str(refusal), "type": "invalid_request_error"}}
        reply = self.next_reply(request)
        if isinstance(reply, int):
            return reply, {"error": {"message": self.error_text, "code": reply}}
        return 200, self.reply(request, *text_and_calls(reply))

    def check(self, request):
        need(not objection(request), objection(request))
        for message in request["messages"]:
            need(len(message.get("tool_call_id", "")) <= 40, "tool_call_id: string too long")
        self.check_fields(request["messages"])

    def check_fields(self, messages):
        for message in messages:
            extra = message.keys() - {"role", "content", "tool_calls", "tool_call_id"}
            extra |= {key for made in message.get("tool_calls", ()) for key in made} - {"id", "type", "function"}
            need(not extra, f"property {extra} is unsupported")

    def reply(self, request, text, calls):
        cut = request.get("max_tokens", request.get("max_completion_tokens")) <= self.thinking_tokens
        _, reply = self.completion(request, *(("", []) if cut else (text, calls)))
        choice, read = reply["choices"][0], min(self.window, tokens_in(request))
        choice["finish_reason"] = "length" if cut else choice["finish_reason"]
        reply["usage"] = {
            **{"prompt_tokens": read, "completion_tokens": self.thinking_tokens},
            "completion_tokens_details": {"reasoning_tokens": self.thinking_tokens},
        }
        self.think(choice["message"])
        return reply

    def think(self, message):
        pass


class DeepSeek(Provider):
    name, path = "deepseek/deepseek-v4-flash", "/chat/completions"

    def check_fields(self, messages):
        why = "The `reasoning_content` in the thinking mode must be passed back to the API."
        need(all(message.get("reasoning_content") for message in messages if message["role"] == "assistant"), why)
        for message in since(messages, lambda message: message["role"] == "user"):
            for made in message.get("tool_calls", ()):
                need(message["reasoning_content"] == self.given[made["id"]], why)

    def think(self, message):
        message["reasoning_content"] = f"{self.thinking} {len(self.requests)}"
        self.given |= {made["id"]: message["reasoning_content"] for made in message.get("tool_calls", ())}


class SignsItsCalls(Provider):
    """Gemini's OpenAI-compatible address. Of calls made together, only the first is signed."""

    def check_fields(self, messages):
        for message in since(messages, lambda message: message["role"] == "user"):
            for made in message.get("tool_calls", ()):
                need(made.get("extra_content") == self.given.get(made["id"]), "A call lacks its thought_signature.")

    def think(self, message):
        for made in message.get("tool_calls", ())[:1]:
            made["extra_content"] = self.given[made["id"]] = {"google": {"thought_signature": signature()}}


class OpenRouter(Provider):
    name = "openrouter/google/gemini-3-flash-preview"

    def check_fields(self, messages):
        for message in since(messages, lambda message: message["role"] == "user"):
            for made in message.get("tool_calls", ()):
                need(message.get("reasoning_details") == self.given[made["id"]], "Reasoning details must be kept.")

    def think(self, message):
        details = [{"type": "reasoning.encrypted", "data": signature()}]
        message.update(reasoning=self.thinking, reasoning_details=details)
        self.given |= {made["id"]: details for made in message.get("tool_calls", ())}


class Mistral(Provider):
    name = "mistral/mistral-large-latest"

    def check(self, request):
        super().check(request)
        roles = "".join(message["role"][0] for message in request["messages"])
        need(not re.search("sa|tu|uu|aa|.s", roles), f"Unexpected order of roles: {roles}")
        for id in (message["tool_call_id"] for message in request["messages"] if message["role"] == "tool"):
            need(re.fullmatch("[a-zA-Z0-9]{9}", id), f"Tool call id was {id}, not nine letters and digits.")

    def think(self, message):
        for made in message.get("tool_calls", ()):
            made["id"] = uuid.uuid4().hex[:9]


class Kimi(Provider):
    name = "openai/kimi-k2"

    def check_fields(self, messages):
        calls = [made for message in messages for made in message.get("tool_calls", ())]
        need(all(made["id"].startswith(f"functions.{made['function']['name']}:") for made in calls), "A strange id.")
        self.made = len(calls)

    def think(self, message):
        for number, made in enumerate(message.get("tool_calls", ()), self.made):
            made["id"] = f"functions.{made['function']['name']}:{number}"


class Anthropic(Provider):
    """A thinking block must come back whole, after the very messages that it was made after."""

    name, path = "anthropic/claude-opus-5", "/v1/messages"

    @staticmethod
    def sign(request, messages):
        blocks = [block for message in messages for block in message["content"]] + request["system"]
        unmarked = [{key: value for key, value in block.items() if key != "cache_control"} for block in blocks]
        return hashlib.sha256(json.dumps(unmarked).encode()).hexdigest()

    def check(self, request):
        messages, owed = request["messages"], []
        need([m["role"] for m in messages] == ["user", "assistant"] * (len(messages) // 2) + ["user"], "Roles.")
        for index, message in enumerate(messages):
            blocks = message["content"]
            need([block.get("tool_use_id") for block in blocks[: len(owed)]] == owed, "A tool_use has no result.")
            owed = [block["id"] for block in blocks if block["type"] == "tool_use"]
            need(all(re.fullmatch(r"[\w-]+", id, re.A) for id in owed), "tool_use.id does not match the pattern.")
            need(all(block["text"].strip() for block in blocks if block["type"] == "text"), "A text block is empty.")
            for block in (block for block in blocks if block["type"] == "thinking"):
                need(block["thinking"] == self.thinking, "Thinking blocks cannot be modified.")
                need(block["signature"] == self.sign(request, messages[:index]), "Bound to another conversation.")
        for message in since(messages, lambda m: m["role"] == "user" and m["content"][-1]["type"] == "text")[::2]:
            need(message["content"][0]["type"] == "thinking", "Expected `thinking`, but found `tool_use`.")

    def reply(self, request, text, calls):
        signed = self.sign(request, request["messages"])
        blocks = [{"type": "thinking", "thinking": self.thinking, "signature": signed}]
        blocks += [{"type": "text", "text": text}] * bool(text)
        for made in calls:
            name, arguments = made["function"]["name"], json.loads(made["function"]["arguments"])
            blocks.append({"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex}", "name": name, "input": arguments})
        cut = request["max_tokens"] <= self.thinking_tokens
        return {
            **{"id": "msg_1", "type": "message", "role": "assistant", "model": request["model"]},
            "content": blocks[:1] if cut else blocks,
            "stop_reason": "max_tokens" if cut else "tool_use" if calls else "end_turn",
            "usage": {"input_tokens": tokens_sent(request), "output_tokens": self.thinking_tokens},
        }


class Gemini(Provider):
    """Stricter than Google in one way: the placeholder for a lost signature does not pass within a turn."""

    name, path = "gemini/gemini-3-flash-preview", ":generateContent"

    def check(self, request):
        contents = request["contents"]
        need(contents[0]["role"] == contents[-1]["role"] == "user", "A call must follow a user's turn.")
        need(all(part.get("text", "-") for content in contents for part in content["parts"]), "A text is empty.")
        for content in since(contents, lambda content: content["role"] == "user" and "text" in content["parts"][-1]):
            calls = [part for part in content["parts"] if part.keys() & {"function_call", "functionCall"}]
            need(not calls or calls[0].get("thoughtSignature") in self.given, "A call lacks its thought_signature.")
        for tools in request.get("tools", ()):
            for declared in tools["function_declarations"]:
                self.check_schema(declared.get("parameters", {"type": "object"}))

    def check_schema(self, schema):
        need("type" in schema and not schema.keys() & {"$ref", "additionalProperties"}, f"A bad schema: {schema}")
        need(schema.get("properties") != {}, "properties: should be non-empty for OBJECT type")
        need((schema["type"].lower() == "array") == ("items" in schema), "items: missing field")
        for inner in schema.get("properties", {}).values():
            self.check_schema(inner)

    def reply(self, request, text, calls):
        functions = [made["function"] for made in calls]
        parts = [{"functionCall": {"name": one["name"], "args": json.loads(one["arguments"])}} for one in functions]
        for part in parts[:1]:
            part["thoughtSignature"] = signature()
            self.given[part["thoughtSignature"]] = part
        cut = request["generationConfig"]["max_output_tokens"] <= self.thinking_tokens
        content = {"role": "model"} | ({} if cut else {"parts": [{"text": text}] * bool(text) + parts})
        counts = {"promptTokenCount": tokens_sent(request), "thoughtsTokenCount": self.thinking_tokens}
        return {
            "candidates": [{"content": content, "finishReason": "MAX_TOKENS" if cut else "STOP"}],
            "usageMetadata": counts | {"candidatesTokenCount": 5, "totalTokenCount": sum(counts.values()) + 5},
        }


class Ollama(Provider):
    """Its window is 2,048 unless a request says otherwise, and never more than the model was trained for."""

    name, path = "ollama_chat/qwen3", "/api/chat"

    def __init__(self):
        super().__init__()
        self.url = self.url.removesuffix("/v1")

    def answer(self, path, request):
        return (200, {"template": ".Tools"}) if path == "/api/show" else super().answer(path, request)

    def check(self, request):
        calls = [made for message in request["messages"] for made in message.get("tool_calls", ())]
        need(all(type(made["function"]["arguments"]) is dict for made in calls), "cannot unmarshal string")

    def reply(self, request, text, calls):
        options = request["options"]
        cut = options["num_predict"] <= self.thinking_tokens
        message = {"role": "assistant", "content": "" if cut else text, "thinking": self.thinking}
        if calls and not cut:
            functions = [made["function"] for made in calls]
            message["tool_calls"] = [{"function": f | {"arguments": json.loads(f["arguments"])}} for f in functions]
        return {
            **{"model": request["model"], "message": message, "done": True, "done_reason": "length" if cut else "stop"},
            "prompt_eval_count": min(tokens_sent(request), options.get("num_ctx", 2048), self.window),
            "eval_count": self.thinking_tokens,
        }


def tokens_sent(request):
    """Of the whole body, in any format, so a little on the high side."""
    return len(litellm().encoding.encode_ordinary(json.dumps(request, ensure_ascii=False)))


@pytest.fixture
def serve(settings, monkeypatch):
    """Starts a provider and makes it the model. A refusal left in its `rejected` fails the test."""
    servers = []
    with ExitStack() as stack:

        def start(kind, **attributes):
            server = stack.enter_context(kind())
            vars(server).update(attributes)
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            stack.callback(server.shutdown)
            settings.MODEL, settings.MODEL_URL, settings.MODEL_KEY = server.name, server.url, "test-key"
            monkeypatch.setenv("OLLAMA_API_BASE", server.url)  # Or litellm asks Ollama's usual port about the model.
            servers.append(server)
            return server

        yield start
    assert not [why for server in servers for why in server.rejected]
