import re

from fleet.api.ignored import HEADER, LONGEST_HEADER


def test_every_route_names_what_it_ignored_and_none_of_its_own_parameters(operator):
    """No route is run: the header is also on the refusal that a caller with no token gets."""
    paths = operator.get("/api/openapi.json").json()["paths"]
    stranger = type(operator)()
    for path, methods in paths.items():
        for method, route in methods.items():
            own = "".join(f"&{each['name']}=1" for each in route["parameters"] if each["in"] == "query")
            reply = stranger.send(method.upper(), f"{re.sub(r'{.*?}', '1', path)}?colour=red{own}")
            assert reply.get(HEADER) == "colour", (method, path)


def test_a_caller_gets_the_same_answer_and_a_page_lists_the_names(operator):
    plain, odd = operator.get("/api/agent/actions?limit=5"), operator.get("/api/agent/actions?instance=7&a%0D%0Ab&é=")
    assert (plain.json(), HEADER in plain) == ({"items": [], "count": 0}, False)
    assert odd.json() == {"items": [], "count": 0, "ignored": ["instance", "a\r\nb", "é"]}
    assert odd[HEADER] == "instance, a%0D%0Ab, %C3%A9"
    assert operator.get("/api/ledger?machine=1").json()["ignored"] == ["machine"]
    assert operator.get("/api/earnings?machine=1").json()["ignored"] == ["machine"]
    flooded = operator.get("/api/machine-notes", {f"{n}{'é' * 50}": "" for n in range(100)})
    assert (flooded.status_code, flooded.json(), 0 < len(flooded[HEADER]) <= LONGEST_HEADER) == (200, {}, True)
