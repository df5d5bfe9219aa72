"""Printing named results."""

import json
from typing import Any


def print_metrics(metrics: dict[str, Any], as_json: bool = False) -> None:
    if as_json:
        print(json.dumps(metrics))
        return
    width = max(map(len, metrics))
    for name, value in metrics.items():
        print(f"{name:<{width}}  {value:{'z.3f' if isinstance(value, float) else ''}}")
