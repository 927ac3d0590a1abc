"""The rows to which a result refers, for the questions that need them one by one."""

from __future__ import annotations

from typing import TypeAlias

from conjugant._typing import State
from conjugant.data.index import Index
from conjugant.data.rows import Data, Rows, Wording

MOST_UPDATES_REMEMBERED = 16
MOST_VALUES_KEPT = 2**17
History: TypeAlias = tuple[Data, ...] | None  # of each update; None once it has let go of them


def extended(history: History, more: History) -> History:
    """Several updates are kept only while they are small, so that a stream frees its chunks."""
    if history is None or more is None or len(both := history + more) > MOST_UPDATES_REMEMBERED:
        return None
    return both if sum(data.rows.size for data in both) <= MOST_VALUES_KEPT else None


def plain(data: Data) -> State:
    """For the pickle of a filter, whose posteriors would tell its rows anyway."""
    return {
        "rows": data.rows[:4],
        "groups": data.groups,
        "by": data.by,
        "index": Index.of(data.index),
    }


def restored(state: State, wording: Wording) -> Data:
    index = state["index"] and state["index"].labels
    return Data(Rows(*state["rows"])._replace(wording=wording), state["groups"], state["by"], index)
