"""What the tools' arguments share."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

LARGEST_ID = 2**53


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("an id is a whole number")
    return value


Id = Annotated[int, Field(ge=0, le=LARGEST_ID), BeforeValidator(_not_boolean)]
Reason = Annotated[str, Field(min_length=1, description="Why, in one sentence. The operator reads it.")]


class Arguments(BaseModel):
    model_config = ConfigDict(str_strip_whitespace=True)
