"""Typed settings. They are plain dataclasses, so that the networks run where pydantic is not installed."""

import dataclasses
import json
from difflib import get_close_matches
from typing import Any, ClassVar

from pipeline.errors import UserError


@dataclasses.dataclass(frozen=True, kw_only=True)
class Strict:
    """The base class of all settings. An unknown key or a value of the wrong type is an error."""

    __pydantic_config__: ClassVar = {"extra": "forbid", "strict": True, "allow_inf_nan": False}


def bounded[T](default: T, **bounds: float) -> T:
    """Declare a setting with pydantic's bounds: `gt`, `ge`, `lt`, `le` or `multiple_of`."""
    return dataclasses.field(default=default, metadata=bounds)


def parse_settings[S: Strict](settings_class: type[S], values: Any, location: str) -> S:
    """Validate `values` and return them as a `settings_class`.

    `location` is their dotted key in the params, such as `runs.cogmen`, for the message of the `UserError`.
    """
    import pydantic

    try:
        # In JSON mode, strict validation accepts a mapping for a dataclass and a list for a tuple.
        return pydantic.TypeAdapter(settings_class).validate_json(json.dumps(values, default=str))
    except pydantic.ValidationError as error:
        # A misspelled key causes both an "unexpected" and a "missing" error. Report the former.
        detail = min(error.errors(), key=lambda candidate: candidate["type"] == "missing")
        key = ".".join([location, *map(str, detail["loc"])])
        if detail["type"] == "unexpected_keyword_argument":
            if len(detail["loc"]) > 1:
                raise UserError(f"{key} is not a setting.") from None
            field_names = [field.name for field in dataclasses.fields(settings_class)]
            suggestion = "".join(
                f" Did you mean {name}?" for name in get_close_matches(str(detail["loc"][-1]), field_names, 1)
            )
            raise UserError(
                f"{key} is not a setting.{suggestion} "
                f"The settings of {location} are: {', '.join(field_names)}."
            ) from None
        if detail["type"] == "missing":
            raise UserError(f"{key} is missing.") from None
        if detail["type"] == "value_error":
            raise UserError(f"{key}: {detail['ctx']['error']}") from None
        raise UserError(f"{key} is {detail['input']!r}. {detail['msg']}.") from None
