"""Has the model call a tool and read its result. This is the only check that costs money."""

import secrets
import time

from django.conf import settings
from pydantic import BaseModel

from agent.llm.failures import Passing
from agent.llm.loop import Loop, Message, ModelError, Tool
from agent.llm.model_client import Client
from proofherd.doctor.findings import Result, Status

ASK = 'Call get_code with the name "doctor". Then reply with the code that it gives.'


class Name(BaseModel):
    name: str


def tool_call() -> Result:
    """Try a tool call and its result. Many providers take the first request, and refuse the one with the result."""
    if not settings.MODEL:
        return Status.OK, "There is no model to try."
    client, code = Client(lambda: None, time.sleep), str(1000 + secrets.randbelow(9000))
    tool = Tool("get_code", "Gives the code for a name.", Name, lambda _: code)
    loop = Loop(client, [tool], [Message("system", "This is a test of tool calls. Be brief."), Message("user", ASK)])
    try:
        loop.run(most=2)
        status, found = _judge(loop, code)
    except ModelError as error:
        status = Status.WARNING if isinstance(error, Passing) else Status.FAILED
        found = f"{'called a tool, but failed on its result' if loop.tool_calls else 'cannot be used'}: {error}."
    used, price = client.input_tokens + client.output_tokens, f" (${client.cost:.4f})" if client.cost else ""
    return status, f"{settings.MODEL} {found}" + (f" This check used {used:,} tokens{price}." if used else "")


def _judge(loop: Loop, code: str) -> Result:
    if not loop.tool_calls:
        return Status.FAILED, "did not call the tool. Choose a model that calls tools, or turn them on in its server."
    last = loop.messages[-1]
    if last.role != "assistant" or code not in last.text:
        return Status.WARNING, "called a tool, but did not report its result. It may be too weak for the work."
    return Status.OK, "called a tool and read its result."
