"""Runs the one-line calls in cases/, on PaddlePaddle or on Sampan, and summarises what they give.

A line is Python: statements joined by `;`, the last of them an expression. It sees `paddle`, `nn`, `F`, `np` and:

    x(2, 3)                    normal float32 values that need a gradient; `dtype=` picks another type, complex too
    u(2, 3, lo=0.1, hi=0.9)    the same, but uniform
    i(2, 3, lo=0, hi=3)        int64 values;  b(2, 3)  booleans;  t([1.0, 2.0], dtype=None)  given values
    layer(nn.Linear(2, 3))     that layer with known weights, whose gradients are compared too

A comment after two spaces may hold tags: `eager` (no graph can hold the call), `known` (a Program must know its
inputs' extents), `random` (compare only dtypes and shapes), `nograd` (Paddle has no right gradient) and `tol=1e-2`.
"""

import ast
import functools
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import paddle

HERE = Path(__file__).parent
KEPT = 8  # numbers per array


@dataclass(frozen=True)
class Case:
    source: str
    tags: tuple

    @property
    def tolerance(self):
        return next((float(tag[4:]) for tag in self.tags if tag.startswith("tol=")), 2e-4)

    @functools.cached_property
    def function(self):
        tree = ast.parse(f"def call(x, u, i, b, t, layer): {self.source}")
        body = tree.body[0].body
        body[-1] = ast.copy_location(ast.Return(body[-1].value), body[-1])
        scope = {"paddle": paddle, "nn": paddle.nn, "F": paddle.nn.functional, "np": np}
        exec(compile(tree, "<case>", "exec"), scope)
        return scope["call"]

    def __call__(self, tensor_of, layer=None):
        """Runs the line. `tensor_of` makes each input from its array."""
        numbers = np.random.default_rng(0)

        def x(*shape, dtype="float32"):
            imaginary = 1j * numbers.standard_normal(shape) if "complex" in dtype else 0
            return t(numbers.standard_normal(shape) + imaginary, dtype)

        def u(*shape, lo=0.1, hi=0.9, dtype="float32"):
            return t(numbers.uniform(lo, hi, shape), dtype)

        def i(*shape, lo=0, hi=3, dtype="int64"):
            return t(numbers.integers(lo, hi, shape), dtype)

        def b(*shape):
            return t(numbers.random(shape) > 0.5)

        def t(values, dtype=None):
            array = np.array(values, dtype)
            return tensor_of(array if dtype or array.dtype != np.float64 else array.astype(np.float32))

        return self.function(x, u, i, b, t, layer)


def cases(area):
    lines = (line.strip() for line in (HERE / "cases" / f"{area}.txt").read_text().splitlines())
    parts = (line.partition("  # ") for line in lines if line and line[0] != "#")
    return [Case(source.strip(), tuple(tags.split())) for source, _, tags in parts]


def areas():
    return sorted(path.stem for path in (HERE / "cases").glob("*.txt"))


def flattened(value):
    if isinstance(value, dict):
        return [leaf for key in sorted(value) for leaf in (key, *flattened(value[key]))]
    return [leaf for item in value for leaf in flattened(item)] if isinstance(value, list | tuple) else [value]


def summary(value):
    """[dtype, shape, numbers] for an array. A long one is folded with weights, so that every element counts."""
    if isinstance(value, paddle.Tensor):
        label = str(value.dtype).split(".")[-1]
        array = (value.astype("float32") if label == "bfloat16" else value).numpy()
    elif isinstance(value, np.ndarray):
        label, array = value.dtype.name, value
    elif isinstance(value, float | np.floating):
        label, array = "float", np.array(value)
    else:
        return value if isinstance(value, bool | int | str | None) else str(value)
    flat = array.ravel()
    flat = (np.stack([flat.real, flat.imag], 1).ravel() if array.dtype.kind == "c" else flat).astype(np.float64)
    if flat.size > KEPT:
        weighted = np.nan_to_num(flat, nan=7.0, posinf=11.0, neginf=-13.0) * (1.5 + np.sin(np.arange(flat.size)))
        flat = np.bincount(np.arange(flat.size) % KEPT, weighted)
    return [label, list(array.shape), [float(f"{number:.7g}") for number in flat]]


def _differentiable(value):
    return isinstance(value, paddle.Tensor) and not value.stop_gradient and "int" not in str(value.dtype)


def _objective(results):
    total = None
    for result in results:
        parts = [paddle.real(result), paddle.imag(result)] if "complex" in str(result.dtype) else [result]
        for offset, part in enumerate(parts):
            weights = np.cos(np.arange(int(np.prod(part.shape))) + offset).reshape(part.shape)
            term = (part.astype("float64") * paddle.to_tensor(weights)).sum()
            total = term if total is None else total + term
    return total


def eagerly(case):
    """Returns summaries of the results and of the inputs' gradients, or the exception in place of either."""
    leaves = []

    def tensor_of(array):
        tensor = paddle.to_tensor(array, stop_gradient=array.dtype.kind not in "fc" or "nograd" in case.tags)
        if tensor.stop_gradient:
            return tensor
        leaves.append(tensor)
        return tensor.clone()  # which, unlike a leaf, may be changed in place

    def layer(made):
        numbers = np.random.default_rng(1)
        for parameter in made.parameters():
            low = 0.5 if parameter.stop_gradient else -0.5  # a running variance must be positive
            values = numbers.uniform(low, low + 1, tuple(parameter.shape))
            parameter.set_value(paddle.to_tensor(values).astype(parameter.dtype))
            leaves.extend([] if parameter.stop_gradient else [parameter])
        return made

    paddle.seed(0)
    try:
        results = flattened(case(tensor_of, layer))
        found = {"gives": [summary(result) for result in results]}
    except Exception as error:
        return {"raises": error}
    if not {"nograd", "random"} & set(case.tags) and (roots := list(filter(_differentiable, results))):
        try:
            _objective(roots).backward()
            gradients = [paddle.zeros_like(leaf) if leaf.grad is None else leaf.grad for leaf in leaves]
            found["gradients"] = [summary(gradient) for gradient in gradients]
        except Exception as error:
            found["backward raises"] = error
    return found
