"""Settings are dataclass fields. Their types say what is allowed, in Python and as flags."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Annotated, Any, Literal, Self, Union, get_args, get_origin, get_type_hints

from pyromt.errors import UserError


@dataclass(frozen=True)
class Allowed:
    wording: str
    holds: Callable[[Any], bool]


Count = Annotated[int, Allowed("a whole number of at least 1", lambda n: n >= 1)]
Natural = Annotated[int, Allowed("a whole number of at least 0", lambda n: 0 <= n < 2**63)]
Positive = Annotated[float, Allowed("a number above 0", lambda x: 0 < x < math.inf)]
Weight = Annotated[float, Allowed("a number of at least 0", lambda x: 0 <= x < math.inf)]
Share = Annotated[float, Allowed("at least 0 and below 1", lambda x: 0 <= x < 1)]
Probability = Annotated[float, Allowed("between 0 and 1", lambda x: 0 < x < 1)]

Precision = Literal["auto", "float32", "bfloat16"]


@dataclass(kw_only=True)
class Settings:
    """Checks each field against its type when built."""

    def __post_init__(self) -> None:
        for name, kind in get_type_hints(type(self), include_extras=True).items():
            check(name, getattr(self, name), kind)

    @classmethod
    def names(cls) -> set[str]:
        return {field.name for field in fields(cls)}

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        """Builds settings from names and values, refusing a name that is not a field."""
        if unknown := sorted(options.keys() - cls.names()):
            known = ", ".join(sorted(cls.names()))
            raise UserError(f"There is no setting {unknown[0]!r}. Choose from: {known}.")
        return cls(**options)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def check(name: str, value: Any, kind: Any) -> None:
    """Refuses a value that one of the types above, or a Literal, does not allow."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Union and value is not None:
        check(name, value, arguments[0])
    elif origin is Literal and value not in arguments:
        choices = ", ".join(map(str, arguments))
        raise UserError(f"{flag(name)} must be one of {choices}, not {value!r}.")
    elif origin is Annotated and isinstance(allowed := arguments[1], Allowed):
        number = Integral if arguments[0] is int else Real
        if isinstance(value, bool) or not (isinstance(value, number) and allowed.holds(value)):
            raise UserError(f"{flag(name)} must be {allowed.wording}, not {value!r}.")
