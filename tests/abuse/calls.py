"""Right calls of the public names, and a way to run one with a single argument made wrong.

They are the lines of oracle/cases and fluid/cases, those of more_calls.txt, and guesses from the signatures.
A whole line is run, so a wrong argument of a constructor or of a Program's layer also meets the data. Wrong sizes and
indices go through the backward pass too.
"""

import ast
import builtins
import inspect
import random
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import paddle
from abuse.surface import LABELS, LEFT_OUT, describe, parameters
from fluid import snippets
from oracle import calls as oracle


class Line(NamedTuple):
    source: str
    tags: tuple = ()
    fluid: bool = False
    guess_at: str = ""  # a guess is tried only while no line has called this label


class Place(NamedTuple):
    """An argument, in the `call`-th public call of a line."""

    call: int
    label: str
    name: str
    key: int | str
    value: Any
    given: bool


_GUESSED = {"axis": "1", "dim": "1", "shape": "[4, 4]", "dtype": "'float32'", "perm": "[1, 0]", "value": "0.5"}
_TENSORS = ["u(4, 4)", "i(4, 4, lo=1)", "u(2, 2, 4)", "u(2, 2, 4, 4)", "u(1, 2, 4, 4, 4)", "u(4)"]


def _guesses(called, label):
    needed = [p for p in parameters(called).values() if p.default is p.empty and p.kind is not p.VAR_KEYWORD]
    counts = ("num_", "_size", "channels", "features", "_shape", "_factor", "groups", "padding", "_dim", "step", "_max")
    for tensor in _TENSORS:
        given = [_GUESSED.get(p.name, "2" if any(part in p.name for part in counts) else tensor) for p in needed]
        source = f"paddle.{label}({', '.join(given)})"
        if label.startswith("Tensor."):
            source = f"{tensor}{label[6:]}({', '.join(given[1:])})"
        if inspect.isclass(called) and issubclass(called, paddle.nn.Layer):
            inputs = list(inspect.signature(called.forward).parameters.values())[1:]
            source += f"({', '.join(tensor for p in inputs if p.default is p.empty)})"
        elif label.startswith("distribution."):
            source = f"d = {source}\nd.log_prob(d.sample([2]))"
        elif label.startswith("optimizer.lr."):
            source = f"s = {source.replace(tensor, '0.5')}\ns.step()\ns.step()\ns()"
        elif label.startswith("optimizer."):
            made = f"paddle.{label}(0.1, parameters=m.parameters())"
            source = f"m = nn.Linear(2, 2)\nm(x(1, 2)).backward()\n{made}.step()\nm.weight"
        elif label.startswith("nn.initializer.") and inspect.isclass(called):
            source = f"paddle.create_parameter([2, 2, 3, 3], 'float32', default_initializer={source})"
        elif label.startswith("vision.transforms.") and inspect.isclass(called):
            source = f"{source.replace(tensor, '0.4' if 'Transform' in label else '2')}(u(3, 6, 6))"
        yield Line(source, (), label.startswith(("fluid.", "static.")), label)


def lines():
    own = Path(__file__).with_name("more_calls.txt").read_text().splitlines()
    cases = [(case.source, case.tags, False) for area in oracle.areas() for case in oracle.cases(area)]
    cases += [(case.source, tuple(case.tags), True) for area in snippets.areas() for case in snippets.cases(area)]
    cases += [(text, (), "L." in text or "static." in text) for text in own if text and text[0] != "#"]
    found = [Line(*case) for case in cases if "script" not in case[1] and "repr(" not in case[0]]
    found += [line for called, label in LABELS.items() for line in _guesses(called, label)]
    return [line for line in found if not LEFT_OUT.search(line.source)]


def pieces(line):
    """Each with the spellings of its calls. A piece that has no new one need not be run."""
    *first, last = ast.parse(line.source).body
    for item in last.value.elts if isinstance(last.value, ast.Tuple) else [last.value]:
        calls = [node for top in (*first, item) for node in ast.walk(top) if isinstance(node, ast.Call)]
        calls = [(f"{line.fluid} {call.func.attr}", call) for call in calls if isinstance(call.func, ast.Attribute)]
        spellings = {
            f"{name} {each}" for name, call in calls for each in (len(call.args), *[k.arg for k in call.keywords])
        }
        yield line._replace(source="\n".join(map(ast.unparse, [*first, item]))), spellings


class _Diverted(ast.NodeTransformer):
    def visit_Call(self, node):
        self.generic_visit(node)
        return ast.Call(ast.Name("_through", ast.Load()), [node.func, *node.args], node.keywords)


class Runner:
    """Runs a line as it is, which lists its `places`, or with one of them wrong."""

    def __init__(self, line):
        self.line, self.places = line, []
        self._statements = ast.unparse(_Diverted().visit(ast.parse(line.source)))
        self._forward, self._both = self._case("nograd"), self._case()

    def _case(self, *tags):
        if not self.line.fluid:
            return oracle.Case(self._statements.replace("\n", "; "), self.line.tags + tags)
        case = snippets.Case(f"None  # {' '.join(self.line.tags + tags)}")
        case.source = self._statements
        return case

    def __call__(self, place=None, wrong=None):
        """What `oracle.eagerly` gives."""
        self._place, self._wrong, self._count, self.labels = place, wrong, 0, set()
        builtins._through = self._through
        for seed in (paddle.seed, np.random.seed, random.seed):
            seed(1)
        case = self._both if wrong and wrong.addresses else self._forward
        if not self.line.fluid:
            return oracle.eagerly(case)
        paddle.enable_static()
        try:
            return snippets.outcome(case)
        finally:
            paddle.disable_static()

    def _through(self, called, /, *args, **kwargs):
        label, plain, bound = describe(called)
        if label is None:
            return called(*args, **kwargs)
        self._count += 1
        args = [*bound, *args]
        if self._place is None:
            self._note(label, plain, args, kwargs)
        elif self._place.call == self._count:
            key, holder = self._place.key, args if isinstance(self._place.key, int) else kwargs
            holder[key] = self._wrong.make(holder[key] if self._place.given else self._place.value)
        return plain(*args, **kwargs)

    def _note(self, label, plain, args, kwargs):
        self.labels.add(label)
        declared = list(parameters(plain).values())
        names = [p.name for p in declared if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        found = [(names[at] if at < len(names) else f"#{at}", at, value, True) for at, value in enumerate(args)]
        found += [(name, name, value, True) for name, value in kwargs.items()]
        taken = {name for name, *_ in found}
        found += [
            (p.name, p.name, p.default, False) for p in declared if p.default is not p.empty and p.name not in taken
        ]
        self.places += [Place(self._count, label, *each) for each in found]
