"""Decorators that keep a function's name and signature."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import contextmanager as signature_safe_contextmanager
from typing import Any

__all__ = ["signature_safe_contextmanager", "wrap_decorator"]

_Function = Callable[..., Any]


def wrap_decorator(decorator_func: Callable[[_Function], _Function]) -> Callable[[_Function], _Function]:
    return lambda function: functools.wraps(function)(decorator_func(function))
