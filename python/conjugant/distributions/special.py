"""SciPy's special functions, imported when they are first needed."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from conjugant._typing import Array

BLOCK = 8192


def special(name: str) -> Callable[..., Array]:
    """A function of `scipy.special`, which takes long to import. Ctrl-C is heard between blocks."""
    import scipy.special

    function = getattr(scipy.special, name)

    def in_blocks(*args: Any) -> Array:
        if np.broadcast(*args).size <= BLOCK:
            return np.asarray(function(*args))
        with np.nditer([*args, None], ["buffered", "external_loop"], buffersize=BLOCK) as blocks:
            for *block, out in blocks:
                function(*block, out=out)
            return blocks.operands[-1]

    return in_blocks
