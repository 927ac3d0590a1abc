"""Fingerprints, which are equal in any process for equal values and the same code.

A value is split into parts, and its digest is the hash of theirs. The user's own functions, classes
and modules are split like any value. Those of installed libraries are known by their names.
"""

from __future__ import annotations

import copyreg
import hashlib
import os
import random
import site
import sys
import sysconfig
from collections.abc import Iterator, MappingView
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from conjugant._storage import Stored, state_of
from conjugant._typing import Array
from conjugant.studies.functions import captured, instructions, variables

ATOMS = frozenset({type(None), bool, int, float, complex, str, range})  # their repr is exact
BLOCK = 2**20  # entries of an array that are hashed at a time
# Each process seeds these anew, and such as `numpy.random.normal` and `scipy.stats.t` hold them.
GLOBAL_GENERATORS = [draw.__self__ for draw in (np.random.normal, random.random)]  # type: ignore[attr-defined]


class Variable(NamedTuple):
    """A value whose name an error can give."""

    name: str
    value: Any


def fingerprints(values: dict[str, Any], function: Any) -> set[str]:
    """The text "name digest" for each value, and "`name` digest" for each variable it reaches.

    The package of the study's `function` is the user's own, even if it is installed.
    """
    while isinstance(function, partial):
        function = function.func
    walk = _Walk(_package(getattr(function, "__module__", None)))
    return {f"{name} {walk.digest(value)}" for name, value in values.items()} | walk.variables


def _package(module: object) -> str:
    return str(module).partition(".")[0]


def _is_installed(package: str) -> bool:
    """Whether it is part of Python or lies in a site-packages folder. Nothing is imported."""
    if package in ("__main__", "__mp_main__"):
        return False
    try:
        spec = find_spec(package)
    except (ImportError, ValueError):  # a module that was made by hand
        return False
    if spec is None:
        return False
    if package == "conjugant" or spec.origin in ("built-in", "frozen"):
        return True
    folders = [sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()]
    place = os.path.realpath(spec.origin or next(iter(spec.submodule_search_locations or ()), ""))
    return "site-packages" in place.split(os.sep) or any(
        place.startswith(os.path.realpath(folder) + os.sep) for folder in folders
    )


def _named(values: dict[str, Any]) -> list[Variable]:
    return [Variable(name, values[name]) for name in sorted(values)]


def _is_special(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def _array_parts(array: Array) -> list[Any]:
    if array.dtype.hasobject:
        return [array.shape, array.ravel().tolist()]
    content = hashlib.sha256()
    for start in range(0, array.size, BLOCK):
        content.update(array.flat[start : start + BLOCK].tobytes())
    return [array.shape, str(array.dtype), content.hexdigest()]


def _frame_parts(value: Any) -> list[Any] | None:
    """The labels and values of a pandas or Polars object, however they lie in memory."""
    library, kind = _package(type(value).__module__), type(value).__name__
    if (library, kind) == ("pandas", "DataFrame"):
        return [value.index, value.columns, *(column.array for _, column in value.items())]
    if (library, kind) == ("pandas", "Series"):
        return [value.index, value.name, value.array]
    if (library, kind) == ("polars", "DataFrame"):
        return list(value.get_columns())
    if (library, kind) == ("polars", "Series"):
        return [value.name, str(value.dtype), value.to_list()]
    return None


def _pickled_parts(value: Any) -> list[Any]:
    """What a pickle would hold. A lock, a file or a connection has only its attributes, if any."""
    try:
        reduce = copyreg.dispatch_table.get(type(value))
        recipe = reduce(value) if reduce else value.__reduce_ex__(4)
        if isinstance(recipe, str):
            return [getattr(value, "__module__", None), recipe]
        return [*recipe[:3], *(list(items or ()) for items in recipe[3:5])]
    except Exception:
        return [getattr(value, "__dict__", None)]


class _Walk:
    """Digests each object once, so shared parts cost nothing more and cycles end."""

    def __init__(self, own_package: str) -> None:
        self.variables: set[str] = set()
        self._owned = {own_package: own_package != "conjugant"}
        self._digests: dict[int, str] = {}
        self._alive: list[Any] = []  # so that no id is used twice

    def digest(self, root: Any) -> str:
        """It keeps its own stack, since data may nest deeper than Python can recurse."""
        stack: list[tuple[Any, Iterator[Any], list[str]]] = [(None, iter([root]), [])]
        while True:
            value, parts, digests = stack[-1]
            for part in parts:
                if type(part) in ATOMS:
                    digests.append(hex(part) if type(part) is int else repr(part))
                elif id(part) in self._digests:
                    digests.append(self._digests[id(part)])
                else:
                    self._digests[id(part)] = f"cycle to depth {len(stack)}"
                    self._alive.append(part)
                    stack.append((part, iter(self._parts(part)), []))
                    break
            else:
                stack.pop()
                if not stack:
                    return digests[0]
                if isinstance(value, set | frozenset):
                    digests.sort()
                digest = hashlib.sha256("\n".join(digests).encode()).hexdigest()[:32]
                self._digests[id(value)] = digest
                stack[-1][2].append(digest)
                if isinstance(value, Variable):
                    self.variables.add(f"`{value.name}` {digest}")

    def _is_own(self, module: object) -> bool:
        if (package := _package(module)) not in self._owned:
            self._owned[package] = not _is_installed(package)
        return self._owned[package]

    def _library_name(self, value: Any) -> str | None:
        """If an installed library offers this very object under its own name."""
        with suppress(Exception):  # any object may be asked, and may answer in any way
            module, name = value.__module__, value.__qualname__
            is_offered = isinstance(value, type) or vars(sys.modules[module])[name] is value
            if is_offered and not self._is_own(module):
                # Ours may move between modules from one release to the next.
                return str(name if _package(module) == "conjugant" else f"{module}.{name}")
        return None

    def _parts(self, value: Any) -> list[Any]:
        kind = type(value)
        if kind in (list, tuple, set, frozenset, Variable):
            return [kind.__name__, *value]
        if kind in (dict, MappingProxyType):
            return ["dict", *(part for item in list(value.items()) for part in item)]
        if isinstance(value, MappingView):
            return [kind, *value]  # type: ignore[misc]
        if kind in (bytes, bytearray, memoryview):
            return ["bytes", hashlib.sha256(bytes(value)).hexdigest()]
        if kind in (np.ndarray, np.memmap) or isinstance(value, np.generic):
            return ["array", *_array_parts(np.asarray(value))]
        if isinstance(value, ModuleType):
            members = vars(value) if self._is_own(value.__name__) else {}
            return [value.__name__, _named({k: members[k] for k in members if not _is_special(k)})]
        if name := self._library_name(value):
            return ["library", name]
        if isinstance(value, FunctionType):
            return self._function_parts(value)
        if isinstance(value, CodeType):
            return instructions(value)
        if isinstance(value, type):
            members = {k: v for k, v in vars(value).items() if callable(v) or not _is_special(k)}
            return [value.__name__, value.__bases__, _named(members)]
        return [kind, *self._object_parts(value)]

    def _function_parts(self, function: FunctionType) -> list[Any]:
        """A library's function, such as a decorator's wrapper, may have captured the user's."""
        given = [function.__defaults__, function.__kwdefaults__, _named(captured(function))]
        if not self._is_own(function.__globals__.get("__name__")):
            return [function.__module__, function.__qualname__, *given]
        reached = _named(variables(function, self._is_own))
        return [function.__code__, *given, vars(function), reached]

    def _object_parts(self, value: Any) -> list[Any]:
        if any(value is generator for generator in GLOBAL_GENERATORS):
            return []
        if isinstance(value, Stored):
            state = {name: part for name, part in state_of(value).items() if part is not None}
            return sorted(state.items())
        if isinstance(value, MethodType):
            return [value.__func__, value.__self__]
        if isinstance(value, staticmethod | classmethod):
            return [value.__func__]
        if isinstance(value, property):
            return [value.fget, value.fset]
        attributes = getattr(value, "__dict__", {})
        if "__wrapped__" in attributes and not self._is_own(type(value).__module__):
            return [attributes["__wrapped__"]]  # a cache or a compiler around a function
        return _frame_parts(value) or _pickled_parts(value)
