"""Adds conditions to a query's text, and leaves out those that the others imply."""

from vast import Query, QueryError
from vast.query import VALUE, Condition

EXCLUDING = ("neq", "notin")


def narrowed(text: str, more: str) -> str:
    """The query `text` with the conditions in `more` added, or unchanged if it implies them. Raises QueryError."""
    query, added = Query.parse(text), Query.parse(more)
    if added.wildcards or not added.conditions:
        raise QueryError("Give conditions to add, like geolocation!=CN.")
    if warnings := added.warnings:
        raise QueryError(warnings[0])
    kept = list(query.conditions)
    for new in added.conditions:
        rivals = [old for old in kept if old.name == new.name and _family(old) == _family(new)]
        if not _implied(new, rivals):
            merged = _merged(new, rivals)
            kept = [*(old for old in kept if not _implied(old, [merged])), merged]
    if tuple(kept) == query.conditions:
        return text
    result = str(Query(tuple(kept), query.wildcards))
    if conflict := Query.parse(result).conflict:
        raise QueryError(f"{conflict}. An operator can edit the filter.")
    if not all(_implied(old, list(Query.parse(result).conditions)) for old in query.conditions + added.conditions):
        raise QueryError("That cannot be joined to offer_filter without loosening it. An operator can edit the filter.")
    return result


def _family(condition: Condition) -> str:
    return "notin" if condition.op in EXCLUDING else condition.op


def _implied(new: Condition, others: list[Condition]) -> bool:
    rivals = [old for old in others if old.name == new.name and _family(old) == _family(new)]
    if new.op in EXCLUDING:
        return set(new.values) <= {value for old in rivals for value in old.values}
    return any(old == new or all(new.holds(value) for value in old.values) for old in rivals)


def _merged(new: Condition, rivals: list[Condition]) -> Condition:
    if not rivals or new.op not in EXCLUDING:
        return new
    words = dict.fromkeys(word for condition in (*rivals, new) for word in _words(condition))
    return Query.parse(f"{new.name} notin [{','.join(words)}]").conditions[0]


def _words(condition: Condition) -> list[str]:
    """The condition's values as they were typed, and so in the query's units."""
    text = condition.text
    tails = (VALUE.fullmatch(text, at) for at in range(len(text)))
    return [word.strip() for word in next((tail[1] for tail in tails if tail), "").strip("[]").split(",")]
