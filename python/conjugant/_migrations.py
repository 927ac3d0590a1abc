"""From the states of earlier formats to today's objects. No other module knows the old.

A pickle is read from the inside out, so a state's parts have been migrated before it is.
"""

from __future__ import annotations

import re
from ast import literal_eval
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from conjugant._storage import Stored, build, rebuilt
from conjugant._typing import Foreign, Names, State
from conjugant.data.columns import NO_COLUMNS, Columns
from conjugant.data.formula import Formula, Side
from conjugant.data.names import as_names
from conjugant.data.rows import Data, with_constant
from conjugant.dependence.independent import Independent
from conjugant.dependence.intraclass import Groups
from conjugant.dependence.markov import Series
from conjugant.engine.moments import Moments
from conjugant.models.base import Model
from conjugant.results.fit import Fit
from conjugant.results.history import restored
from conjugant.results.setting import Setting
from conjugant.results.summary import Axes

NO_WEIGHTS = np.zeros((1, 1))
DIMENSIONS = {"variable": "response", "row": "matrix_row", "column": "matrix_column"}


class _NamedModel(NamedTuple):
    """Before format 4, a fit held a copy of its model with the names of its data."""

    model: Model
    columns: Columns


def _setting(held: Model | _NamedModel, q: int, p: int) -> Setting:
    model, columns = held if isinstance(held, _NamedModel) else (held, NO_COLUMNS)
    setting = model._setting(replace(model._reader, columns=columns), q, p)
    # A covariance that was left out had the vague prior at any size, and its results keep that.
    return rebuilt(setting, spec=replace(setting.spec, may_shrink=False))


def _data(rows: Foreign, groups: Foreign) -> State:
    return {"rows": tuple(rows[:4]), "groups": groups, "by": None, "index": None}


def _axes(axes: Axes) -> Axes:
    renamed = DIMENSIONS | {f"other_{old}": f"other_{new}" for old, new in DIMENSIONS.items()}
    return {
        key: tuple((renamed.get(name, name), labels) for name, labels in own)
        for key, own in axes.items()
    }


def _renamed(names: Names) -> Names:
    """Columns with several levels were named as tuples, and dates had their time of midnight."""
    is_tuple = re.compile(r"\((('[^']*'|-?\d+)(, |,?\)$))+").fullmatch
    return names and as_names(
        [
            literal_eval(name) if is_tuple(name) else re.sub(r"(?<=-\d\d) 00:00:00$", "", name)
            for name in names
        ]
    )


def _formula(state: State) -> Stored:
    lhs, rhs = (Side(*state["learnt"][side]) for side in ("lhs", "rhs"))
    # Columns with a dot in their name were missed.
    dotted = [
        name for name in state["predictors"] if "." in name and name.replace(".", "").isidentifier()
    ]
    names = state["predictors"], state["responses"]
    variables = tuple(dict.fromkeys([*state["variables"], *dotted]))
    return Formula(
        *names,
        text=state["text"],
        has_intercept=state["has_intercept"],
        variables=variables,
        lhs=lhs,
        rhs=rhs,
    )


def _series(state: State) -> Stored:
    sizes = np.full(min(state["length"], 1), state["length"])
    first, last = (
        with_constant(state[name], 1.0)[..., : len(sizes), :] for name in ("first", "anchors")
    )
    steps = Moments(state["differences"]), Moments(state["middles"])
    return Series(*steps, 0 * sizes, sizes, first, last, NO_WEIGHTS)


def _groups(state: State) -> Stored:
    anchors = with_constant(state["anchors"], 1.0)
    return Groups(Moments(state["within"]), state["labels"], state["sizes"], anchors, NO_WEIGHTS)


def _fit(state: State) -> Stored:
    setting = _setting(state["model"], *state["widths"])
    history = tuple(restored(_data(*each), setting.wording) for each in state["history"])
    return Fit(setting, state["data"], None, history or None)


def _filtered(state: State) -> Stored:
    x, y = state["rows"][:2]
    setting, data = _setting(state["model"], x.shape[-1], y.shape[-1]), _data(state["rows"], None)
    return build(
        "Filtered",
        {"setting": setting, "data": data, "window": state["window"], "forget": state["forget"]},
    )


def _matrix_fit(state: State) -> Stored:
    setting, statistics = (
        _setting(state["model"], *state["shape"]),
        Independent(state["moments"]),
    )
    return build("MatrixFit", {"setting": setting, "statistics": statistics, "index": None})


def _model_draws(state: State) -> Stored:
    kept = {
        name: state[name]
        for name in ("values", "axes", "problems", "notes", "log_evidence", "ties")
    }
    setting, data = (
        _setting(state["model"], *state["widths"]),
        state["rows"] and _data(*state["rows"]),
    )
    data = data and restored(data, setting.wording)
    if isinstance(data, Data):
        setting = setting.having_seen(data.rows)
    return build(
        "ModelDraws", kept | {"setting": setting, "statistics": state["data"], "data": data}
    )


BEFORE_THE_ENGINE: dict[str | type[Stored], Callable[[State], Stored]] = {
    "Formula": _formula,
    "Independent": lambda state: Independent(state["moments"], state["has_scatter"]),
    "Series": _series,
    "Groups": _groups,
    "Fit": _fit,
    "Filtered": _filtered,
    "MatrixFit": _matrix_fit,
    "ModelDraws": _model_draws,
}


def migrated(version: int, kind: str | type[Stored], state: State) -> object:
    """The object that a state of an earlier format stands for."""
    state = dict(state)
    if version < 2 and kind == "Separator":  # there was one model, which held its sensors' figures
        sensors = {
            name: state.pop(name) for name in ("names", "centre", "scale", "kept", "expansion")
        }
        kind, state["sensors"] = "InstantaneousSeparator", migrated(version, "Sensors", sensors)
    if version < 3 and kind == "InstantaneousSeparator":
        state["equaliser"] = None
    if version < 3 and kind == "SeparationDraws":
        state["widening"] = 1.0
    if version < 4:
        if kind in ("Columns", "Sensors"):
            state |= {
                key: _renamed(state[key])
                for key in ("predictors", "responses", "names")
                if key in state
            }
        if "axes" in state:
            state["axes"] = _axes(state["axes"])
        if isinstance(state.get("columns"), Columns):
            columns, model = state.pop("columns"), build(kind, state)
            assert isinstance(model, Model)
            return _NamedModel(model, columns)
        if kind in BEFORE_THE_ENGINE:
            return BEFORE_THE_ENGINE[kind](state)
    return build(kind, state)
