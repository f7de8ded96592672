"""Keeps Spark's Python workers quick from one task to the next."""

import gc
import sys
from collections.abc import Callable, Iterator
from functools import wraps
from typing import ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Batch = TypeVar("Batch")

_modules_when_frozen = 0


def task(function: Callable[Arguments, Iterator[Batch]]) -> Callable[Arguments, Iterator[Batch]]:
    """Mark a function that `mapInArrow` runs.

    A worker collects garbage after every task, which with numba and pandas loaded takes longer than
    a round's kernel. So whenever a task has imported something, what then exists is set aside.
    """

    @wraps(function)
    def run(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Iterator[Batch]:
        yield from function(*arguments, **keywords)
        _freeze_new_imports()

    return run


def _freeze_new_imports() -> None:
    global _modules_when_frozen
    if len(sys.modules) > _modules_when_frozen:
        _modules_when_frozen = len(sys.modules)
        gc.collect()
        gc.freeze()
