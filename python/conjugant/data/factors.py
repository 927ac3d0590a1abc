"""The factors of a formula, such as `np.log(dose)`, evaluated so that all data is read alike."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np

from conjugant._extras import optional
from conjugant._typing import Array, Foreign, State

BACKTICKS = re.compile(r"`(.*?)`")


def _syntax(code: str) -> ast.expr:
    """With each name in backticks as a call of formulaic's `Q`."""
    return ast.parse(BACKTICKS.sub(lambda found: f"Q({found[1]!r})", code), mode="eval").body


def _mentioned(node: ast.AST) -> list[str]:
    calls = [each for each in ast.walk(node) if isinstance(each, ast.Call)]
    functions = {id(call.func) for call in calls}
    quoted = [call.args[0] for call in calls if getattr(call.func, "id", "") == "Q" and call.args]
    names = [n.id for n in ast.walk(node) if isinstance(n, ast.Name) and id(n) not in functions]
    return names + [str(each.value) for each in quoted if isinstance(each, ast.Constant)]


@cache
def variables_in(code: str) -> tuple[str, ...]:
    """The names in a factor's Python code that may be columns."""
    return tuple(dict.fromkeys(_mentioned(_syntax(code))))


def prepared(series: Foreign, code: str) -> Foreign:
    """A column as this factor should see it: numbers in float64, and text as objects."""
    series, name = series.infer_objects(), series.name
    kind = optional("pandas", "formulas").api.types.infer_dtype(series)
    if kind == "string":
        return series.astype(object).where(series.notna(), None)
    if re.search(rf"\bC\(\s*`?{re.escape(name)}(?!\w)", code):  # its values are labels
        return series.astype("int64") if kind == "integer" and not series.hasnans else series
    if kind in ("integer", "floating", "mixed-integer-float", "decimal") or (
        kind == "boolean" and series.dtype != bool
    ):
        return type(series)(series.to_numpy(float, na_value=np.nan), name=name)  # no overflow
    if kind not in ("boolean", "categorical", "empty") and code == name:
        raise TypeError(
            f"column {name!r} holds {kind} values; make them numbers, or write C({name})"
        )
    return series


def coded(values: object, levels: Sequence[object], factor: str) -> Foreign:
    """Categories as the levels that they equal, so that True is 1 and 2.0 is 2."""
    pd = optional("pandas", "formulas")
    codes, distinct = pd.factorize(pd.Series(values))
    places = {level: place for place, level in enumerate(levels)}
    if unseen := [value for value in distinct.tolist() if value not in places]:
        raise ValueError(
            f"{factor} has the category {unseen[0]!r}, which the fit has not seen; it knows"
            f" {list(levels)[:12]}"
        )
    positions = np.array([*map(places.get, distinct.tolist()), -1])  # the last is for a null
    return pd.Series(pd.Categorical.from_codes(positions[codes], levels))


def evaluated(
    code: str, columns: Mapping[str, Foreign], state: State, levels: Sequence[object] | None = None
) -> Foreign:
    """A factor's values. Transforms such as `center` learn into `state`, or else follow it."""
    formulaic = optional("formulaic", "formulas")
    transforms = formulaic.transforms.TRANSFORMS

    def categories(data: Foreign, *options: object, **named: Foreign) -> Foreign:
        # formulaic's own only warns of an unseen category, and treats it as the baseline.
        known = named.get("levels", levels)
        data = data if known is None else coded(data, list(known), code)
        return transforms["C"](data, *options, **named)

    names = {**transforms, "C": categories, "Q": columns.__getitem__, **columns}
    try:
        return formulaic.utils.stateful_transforms.stateful_eval(code, names, {}, state, None)
    except (NameError, AttributeError, KeyError, TypeError) as error:
        raise ValueError(f"`{code}` cannot be evaluated: {error}") from None


def with_statistics_fixed(code: str, columns: Mapping[str, Foreign]) -> str:
    """The code with its value for each statistic of the data, such as `x.mean()` in `I(...)`."""
    root, fixed = _syntax(code), []

    class Fixer(ast.NodeTransformer):
        def visit_Call(self, node: ast.Call) -> ast.AST:
            if node is not root and not columns.keys().isdisjoint(_mentioned(node)):
                value = evaluated(ast.unparse(node), columns, {})
                if isinstance(value, int | float | np.number) and np.isfinite(value):
                    fixed.append(node)
                    return ast.parse(repr(np.asarray(value).item()), mode="eval").body
            return self.generic_visit(node)

    Fixer().visit(root)
    return ast.unparse(root) if fixed else code


def _as_matrix(values: Foreign) -> Array:
    values = getattr(values, "__wrapped__", values)
    if isinstance(values, dict):
        return np.column_stack([v for key, v in values.items() if not str(key).startswith("__")])
    return np.asarray(values).reshape(len(values), -1)


def is_row_wise(code: str, columns: Mapping[str, Foreign], state: State, values: object) -> bool:
    """Whether each row's value is its own, unlike a rank or a running sum.

    The rows with the most extreme values, and the last, are evaluated alone.
    """
    if not columns or not len(whole := _as_matrix(values)):
        return True
    are_numbers = whole.dtype.kind in "biuf"
    sizes = np.nan_to_num(whole[:, 0] * 1.0) if are_numbers else whole[:, 0] != whole[0, 0]
    for row in {int(sizes.argmin()), int(sizes.argmax()), len(whole) - 1}:
        one = {name: each.iloc[row : row + 1] for name, each in columns.items()}
        with np.errstate(all="ignore"):
            alone = _as_matrix(evaluated(code, one, state))[0]
        if are_numbers:
            reach = 1e-9 * abs(sizes).max()
            if not np.allclose(alone, whole[row], 1e-9, reach, equal_nan=True):
                return False
        elif alone.tolist() != whole[row].tolist():
            return False
    return True
