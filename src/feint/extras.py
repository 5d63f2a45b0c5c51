"""Packages that only an extra installs."""

from importlib import import_module
from typing import Any


def require(module: str, *, extra: str, purpose: str) -> Any:
    """Import a module, or give the command that installs it. `purpose` starts the message."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{purpose} needs {module.partition('.')[0]}, which is not installed. "
            f'In a clone of feint, run: pip install ".[{extra}]"'
        ) from error
