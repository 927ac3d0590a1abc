"""Optional neighbours, imported when they are first needed."""

from importlib import import_module
from typing import Any


def optional(module: str, extra: str) -> Any:
    """The module, or an error with the command that installs it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise
        package = module.partition(".")[0].replace("sklearn", "scikit-learn")
        raise ModuleNotFoundError(
            f"this needs {package}: run `pip install {package}`, or install conjugant with its"
            f" [{extra}] extra",
            name=error.name,
        ) from None
