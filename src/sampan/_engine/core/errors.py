"""Exceptions with the types and closing tags that Paddle programs test for.

Each message names the call, the rule that was broken, the values and, where one is known, the way out.
"""

from __future__ import annotations


class NotKnownYet(TypeError):
    """Python asked for a value, or for an extent, that only a run of a Program will tell."""


class TwoDevices(ValueError):
    """An op's operands are not in one place."""


def late(error: Exception) -> Exception:
    """Marks an error of an earlier call, which a device has only now reported. Running again would not repeat it."""
    vars(error)["_late"] = True
    return error


def is_late(error: BaseException) -> bool:
    return "_late" in vars(error)


def invalid_argument(call: str, problem: str) -> ValueError:
    return ValueError(f"{call}: {problem} (InvalidArgument)")


def invalid_type(call: str, problem: str) -> TypeError:
    return TypeError(f"{call}: {problem} (InvalidType)")


def out_of_range(call: str, problem: str) -> IndexError:
    return IndexError(f"{call}: {problem} (OutOfRange)")


def no_kernel(call: str, problem: str) -> RuntimeError:
    """For an element type that an op is not defined on."""
    return RuntimeError(f"{call}: {problem} (NotFound)")


def precondition_not_met(call: str, problem: str) -> RuntimeError:
    return RuntimeError(f"{call}: {problem} (PreconditionNotMet)")


def permission_denied(call: str, problem: str) -> RuntimeError:
    return RuntimeError(f"{call}: {problem} (PermissionDenied)")


def unimplemented(call: str, problem: str) -> NotImplementedError:
    return NotImplementedError(f"{call}: {problem} (Unimplemented)")


def resource_exhausted(call: str, problem: str) -> MemoryError:
    return MemoryError(f"{call}: {problem} (ResourceExhausted)")
