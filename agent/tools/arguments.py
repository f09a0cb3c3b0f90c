"""What the tools' arguments and results share."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from agent.llm import tokens

LARGEST_ID = 2**53
RESULT_LINE = 500


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("an id is a whole number")
    return value


def as_text(value: Any) -> Any:
    """Models send paused's value as a boolean."""
    return str(value).lower() if isinstance(value, bool) else value


Id = Annotated[int, Field(ge=0, le=LARGEST_ID), BeforeValidator(_not_boolean)]
Reason = Annotated[str, Field(min_length=1, description="One sentence, for the operator.")]


class Arguments(BaseModel):
    model_config = ConfigDict(str_strip_whitespace=True, coerce_numbers_to_str=True)


def result_tokens() -> int:
    return tokens.Limits.of_model().scaled(tokens.RESULT)
