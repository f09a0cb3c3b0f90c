import ast
import re
from importlib import import_module

from django.core.management import call_command

from fleet.gate import orders
from fleet.models import Instance
from fleet.rules.lifecycle import Kind
from tests.docs.manual import ROOT, lines_in_blocks, page, sources


def keys_of(node, path, tree):
    """A key, or its fixed start. One that cannot be read from the source fails, rather than pass unseen."""
    match node:
        case ast.Constant(str(key)) | ast.JoinedStr([ast.Constant(str(key)), *_]):
            return {key}
        case ast.IfExp(body=one, orelse=other):
            return keys_of(one, path, tree) | keys_of(other, path, tree)
        case ast.Attribute(attr="key"):  # another alert's
            return set()
        case ast.Name(name) if name.isupper():
            return {getattr(import_module(".".join(path.relative_to(ROOT).with_suffix("").parts)), name)}
        case ast.Name(name):
            given = [n.value for n in ast.walk(tree) if isinstance(n, ast.Assign) and ast.unparse(n.targets[0]) == name]
            if given:
                return {key for value in given for key in keys_of(value, path, tree)}
    raise AssertionError(f"{path}:{node.lineno}: write the alert's key where this test can read it")


def test_each_alert_has_an_entry_and_each_entry_an_alert():
    raised = set()
    for path in sources("fleet", "agent", "proofherd"):
        if "Concern(" in (text := path.read_text()):
            for node in ast.walk(tree := ast.parse(text)):
                if isinstance(node, ast.Call) and ast.unparse(node.func).split(".")[-1] == "Concern":
                    key = node.args[0] if node.args else next(k.value for k in node.keywords if k.arg == "key")
                    raised |= keys_of(key, path, tree)
    entries = dict(re.findall(r"^### `([^`<]+)[^\n]*\n(.*?)(?=^#|\Z)", page("runbook.md"), re.M | re.DOTALL))
    assert set(entries) == raised
    for key, entry in entries.items():
        assert re.match(r"(Info|Warning|Critical)\b.+\n\n\*\*Do:\*\* \w", entry), key


def test_its_commands_stop_all_spending_even_when_paused_with_pinned_and_parked_instances(make_herd):
    herd = make_herd(policy={"target_rate": 150, "min_instances": 1}).boot()
    theirs, (pinned, parked, _) = herd.sim.add_foreign_instance(), herd.sim.rented
    Instance.objects.filter(vast_id=pinned).update(pinned=True)
    herd.policy(mode="observe", paused=True)
    for _ in range(2):  # the second skips the drain
        orders.change(herd.outside, Kind.STOP, parked, orders.Word("ada", override=True))
    herd.sim.advance(minutes=2)
    herd.monitor()
    assert herd.instance(parked).phase == "stopped"
    halt, monitor = (line.partition("#")[0].split()[1:] for line in lines_in_blocks(page("runbook.md"), "sh"))
    call_command(*halt)
    for _ in range(4):
        call_command(*monitor)
        herd.sim.advance(minutes=3)
    assert not herd.cycle().actions
    assert [rental.id for rental in herd.sim.world.rentals.values() if rental.stopped is None] == [theirs]
