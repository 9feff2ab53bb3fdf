"""Define the base of every section of a study file, and of every step."""

import os
from difflib import get_close_matches
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, model_validator

from faceaudit.errors import UserError

Place = Annotated[str, AfterValidator(os.path.expanduser)]


class Settings(BaseModel):
    """Immutable, validated settings. An unknown key is an error that suggests the nearest known one."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, dict) else ():
            if key not in cls.model_fields:
                near = get_close_matches(str(key).lower(), cls.model_fields, n=1)
                cure = f"did you mean '{near[0]}'?" if near else f"the keys are {', '.join(cls.model_fields)}"
                raise ValueError(f"unknown key '{key}'; {cure}")
        return values


def parse[AnySettings: Settings](kind: type[AnySettings], values: Any, source: str) -> AnySettings:
    """Return validated settings, or raise a UserError that gives every fault with its key."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        faults = [
            ": ".join(filter(None, (".".join(map(str, fault["loc"])), fault["msg"].removeprefix("Value error, "))))
            for fault in error.errors()
        ]
        raise UserError("\n".join(f"{source}: {fault}" for fault in faults)) from None


def canonical(value: Any) -> Any:
    """Return settings as plain data, without the keys whose value and default are both None.

    So a new key that defaults to None changes nothing for a study that does not use it.
    """
    if isinstance(value, BaseModel):
        fields = type(value).model_fields
        return {key: canonical(item) for key, item in value if item is not None or fields[key].default is not None}
    if isinstance(value, dict):
        return {key: canonical(item) for key, item in value.items()}
    return list(map(canonical, value)) if isinstance(value, list | tuple) else value
