"""A numba decorator whose disk cache is invalidated when any imported source changes."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

from srsflow.utils.source_hash import compute_source_hash


def njit(**options: Any) -> Callable[[Callable], Any]:
    """Return `numba.njit(**options)`, with a cache that also depends on the modules that the kernel's file imports.

    numba checks that file alone, yet compiles in the kernels and constants that it imports. It names cache files
    after the function's `__qualname__`, so a hash of all those sources in that name gives each version its own files.
    """

    def compile_on_first_call(function: Callable) -> Any:
        if options.get("cache"):
            function.__qualname__ += f"_{compute_source_hash(Path(function.__code__.co_filename))}"
        return numba.njit(**options)(function)

    return compile_on_first_call
