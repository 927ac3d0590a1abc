"""Loads the compiled module for the best instruction-set level, and takes over its names."""

import os
from importlib import import_module
from importlib.util import find_spec

from .probe import supported_levels

levels = [name for name in supported_levels() if find_spec(f"{__name__}.{name}")]
if not levels:
    raise ImportError("conjugant was built with no instruction-set level that this CPU can run")
level = os.environ.get("CONJUGANT_SIMD") or levels[-1]
if level not in levels:
    raise ImportError(f"CONJUGANT_SIMD is {level!r}, but this CPU and build can run only {levels}")

_compiled = vars(import_module(f"{__name__}.{level}"))
globals().update({name: value for name, value in _compiled.items() if not name.startswith("_")})
