"""A `cached_property` that several threads can compute at once, each for its own object."""

import contextlib
import functools
import sys
from typing import TYPE_CHECKING

__all__ = ["cached_property"]

if TYPE_CHECKING or sys.version_info >= (3, 12):
    from functools import cached_property
else:

    class cached_property(functools.cached_property):  # noqa: N801
        """Python 3.11 has one lock for all instances, at which threads would queue."""

        def __set_name__(self, owner: type, name: str) -> None:
            super().__set_name__(owner, name)
            self.lock = contextlib.nullcontext()
