"""Each parser gives a usable value, or its documented error, whatever it is fed."""

import json
from types import SimpleNamespace

from hypothesis import strategies as st

from agent.llm import loop
from agent.tools.toolbox import Toolbox
from tests.support.fuzz import altered, damaged, fuzz


@fuzz(st.data())
def test_a_tools_arguments(caplog, data):
    tool = data.draw(st.sampled_from(Toolbox(SimpleNamespace(needs=set())).tools()))
    sound = {name: 1 if name.endswith("id") else "a" for name in tool.arguments.model_fields}
    text = data.draw(altered(sound).map(json.dumps) | damaged(json.dumps(sound)))
    replies = iter(
        [loop.Message("assistant", "", (loop.Call("1", tool.name, text),)), loop.Message("assistant", "Done.")]
    )
    echoing = loop.Tool(tool.name, "", tool.arguments, lambda arguments: arguments.model_dump_json())
    turn = loop.Loop(lambda *_: next(replies), [echoing], [])
    turn.run()
    asked, result, _ = turn.messages
    assert isinstance(json.loads(asked.calls[0].arguments.encode()), dict)
    assert (result.text.startswith(("{", "Error: ")), caplog.records) == (True, [])
