"""Reads a function: the code that it runs, and the variables and modules that this code names."""

from __future__ import annotations

import ast
import dis
import linecache
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import takewhile
from types import CodeType, FunctionType, ModuleType
from typing import Any


def _with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_nested(constant)


@lru_cache(maxsize=16)
def _definitions(source: str) -> dict[CodeType, ast.AST]:
    """The syntax of each function of a file, by its code. Lambdas that share a line have none."""
    try:
        tree = ast.parse(source)
        module = compile(tree, "<study>", "exec", dont_inherit=True)
    except (SyntaxError, ValueError):
        return {}
    nodes: dict[tuple[str, int], list[ast.AST]] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Lambda):
            nodes.setdefault(("<lambda>", node.lineno), []).append(node)
        elif isinstance(node, ast.FunctionDef):
            first = min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)])
            nodes[node.name, first] = [node]
    return {
        code: found[0]
        for code in _with_nested(module)
        if len(found := nodes.get((code.co_name, code.co_firstlineno), [])) == 1
    }


def instructions(code: CodeType) -> list[Any]:
    """Its source without comments and layout, which is the same under any version of Python.

    The file may have been edited since the import, so it counts only if it compiles to this very
    code. Otherwise the bytecode stands in.
    """
    linecache.checkcache(code.co_filename)
    if node := _definitions("".join(linecache.getlines(code.co_filename))).get(code):
        return [ast.unparse(node)]
    names = code.co_names, code.co_varnames, code.co_freevars
    return [code.co_code, code.co_exceptiontable, code.co_consts, names]


def variables(function: FunctionType, is_own: Callable[[str], bool]) -> dict[str, Any]:
    """The globals that it reads, and what it imports from the modules whose names are `is_own`.

    Of such a module, `module.name` reads only that name.
    """
    found, scope = {}, function.__globals__
    for code in _with_nested(function.__code__):
        steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
        for i, step in enumerate(steps):
            name = step.argval
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and name in scope:
                value, later = scope[name], map(steps.__getitem__, range(i + 1, len(steps)))
                for dot in takewhile(lambda s: s.opname in ("LOAD_ATTR", "LOAD_METHOD"), later):
                    is_followed = isinstance(value, ModuleType) and is_own(value.__name__)
                    if not is_followed or dot.argval not in vars(value):
                        break
                    name, value = f"{name}.{dot.argval}", vars(value)[dot.argval]
                found[name] = value
            elif step.opname == "IMPORT_NAME":
                level, taken = steps[i - 2].argval, steps[i - 1].argval or ()
                if level or is_own(name):
                    with suppress(Exception):  # it fails the replicates, if they get that far
                        module = __import__(name, scope, None, taken, level)
                        found |= {f"{name}.{each}": getattr(module, each) for each in taken}
                        found |= {} if taken else {f"import {name}": module}
    return found


def captured(function: FunctionType) -> dict[str, Any]:
    """The variables of its closure."""
    found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not yet assigned
            found[name] = cell.cell_contents
    return found
