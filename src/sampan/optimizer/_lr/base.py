"""What every learning-rate scheduler shares: the counter, the current rate and the saved state."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any

from sampan._checks import Arguments
from sampan._engine.core import tracing
from sampan._engine.core.tensor import Tensor


class LRScheduler:
    """A learning rate that changes at each `step()`. A subclass defines `get_lr` from `last_epoch` and `base_lr`.

    An epoch here is whatever lies between two calls of `step`: often one batch. Construction takes the first step, so
    a subclass sets its own attributes before it calls `super().__init__`.
    """

    def __init__(self, learning_rate: float = 0.1, last_epoch: int = -1, verbose: bool = False) -> None:
        self._start(learning_rate, last_epoch, verbose)
        self.step()

    def _start(self, learning_rate: float, last_epoch: int, verbose: bool) -> None:
        Arguments(self).non_negative("the learning rate", learning_rate)
        Arguments(self).numeric(last_epoch=last_epoch)
        self.base_lr = self.last_lr = float(learning_rate)
        self.last_epoch = last_epoch
        self.verbose = verbose

    def __call__(self) -> float:
        """The current rate."""
        return self.last_lr

    def get_lr(self) -> float:
        """The rate for `last_epoch`."""
        raise NotImplementedError(f"{type(self).__name__} must define get_lr().")

    def step(self, epoch: int | None = None) -> None:
        """Move to the next epoch, or jump to `epoch`."""
        tracing.repeated(self, lambda: self._move(epoch))

    def _move(self, epoch: int | None) -> None:
        if epoch is None:
            self.last_epoch += 1
            self._set_rate(self.get_lr())
        else:
            self.last_epoch = epoch
            # A get_lr that builds on the previous rate cannot jump. Subclasses in the wild define this hook too.
            self._set_rate(getattr(self, "_get_closed_form_lr", self.get_lr)())

    def _set_rate(self, rate: float) -> None:
        self.last_lr = rate
        if self.verbose:
            print(f"Epoch {self.last_epoch}: {type(self).__name__} set learning rate to {rate}.")

    def state_keys(self) -> None:
        """Set `self.keys` to the names of the attributes that `state_dict` holds."""
        self.keys = ["last_epoch", "last_lr"]

    def state_dict(self) -> dict[str, Any]:
        """What is needed to resume, as plain Python values."""
        self.state_keys()
        state = {key: vars(self)[key] for key in self.keys if key in vars(self)}
        return {
            key: float(value._read().item()) if isinstance(value, Tensor) else value for key, value in state.items()
        }

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Resume from what `state_dict` returned."""
        self.state_keys()
        name = type(self).__name__
        if missing := [key for key in self.keys if key not in state_dict]:
            raise RuntimeError(f"{name}.set_state_dict: the state lacks {missing}; it has {list(state_dict)}.")
        if unused := [key for key in state_dict if key not in self.keys]:
            warnings.warn(f"{name} has no use for {unused}. Was this state saved by another scheduler?", stacklevel=2)
        vars(self).update({key: state_dict[key] for key in self.keys})

    def set_dict(self, state_dict: Mapping[str, Any]) -> None:
        """The older name of `set_state_dict`."""
        self.set_state_dict(state_dict)
