"""From the states that earlier releases have stored to today's. No other module knows the old."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

State = dict[str, Any]


def migrated(
    version: int, kind: str, state: State, build: Callable[[str, State], object]
) -> tuple[str, State]:
    """Today's class name and state. `build` makes an object of today from those two."""
    if version < 2 and kind == "Separator":  # there was one model, which held its sensors' figures
        state = dict(state)
        sensors = {
            name: state.pop(name) for name in ("names", "centre", "scale", "kept", "expansion")
        }
        kind, state = "InstantaneousSeparator", state | {"sensors": build("Sensors", sensors)}
    if version < 3 and kind == "InstantaneousSeparator":
        state = state | {"equaliser": None}
    if version < 3 and kind == "SeparationDraws":
        state = state | {"widening": 1.0}
    return kind, state
