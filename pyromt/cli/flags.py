"""Flags from dataclass fields."""

from typing import Any

import tyro


def parse[T](
    kind: type[T], command: str, arguments: list[str], description: str | None = None
) -> T:
    return tyro.cli(
        kind,
        prog=f"pyromt {command}",
        args=arguments,
        description=description,
        config=(tyro.conf.OmitArgPrefixes, tyro.conf.DisallowNone),
    )


def given(values: dict[str, Any], arguments: list[str]) -> dict[str, Any]:
    """The values whose flags were typed, as opposed to left at their defaults."""
    typed = {a[2:].partition("=")[0].replace("-", "_") for a in arguments if a.startswith("--")}
    return {name: value for name, value in values.items() if typed & {name, f"no_{name}"}}
