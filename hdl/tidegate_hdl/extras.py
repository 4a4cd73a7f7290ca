"""Packages that the plain install leaves out."""

from collections.abc import Iterator
from contextlib import contextmanager

from .errors import ToolError


@contextmanager
def extra(name: str) -> Iterator[None]:
    """Around the imports that one of Tidegate's extras provides, to say how to install it."""
    try:
        yield
    except ModuleNotFoundError as error:
        package = str(error.name).partition(".")[0]
        raise ToolError(
            f'{package} is not installed; in a clone of Tidegate, run: pip install ".[{name}]"'
        ) from None
