"""The option of `backward()` in Paddle 1.x."""

__all__ = ["BackwardStrategy"]


class BackwardStrategy:
    """A hint. Gradients are always added up in one fixed order, which is what `sort_sum_gradient` asked for."""

    sort_sum_gradient = False
