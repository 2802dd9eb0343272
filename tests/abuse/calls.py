"""Right calls of the public names, and a way to run one with a single argument made wrong.

They are the lines of oracle/cases and fluid/cases, those of more_calls.txt and scripts.txt, and guesses from the
signatures. A whole line is run, so a wrong argument of a constructor or of a Program's layer also meets the data.
Outside scripts, wrong sizes and indices go through the backward pass too.
"""

import ast
import builtins
import contextlib
import inspect
import os
import random
import re
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import paddle
from abuse import props
from abuse.surface import LABELS, LASTING, OWNERS, describe, left_out, parameters
from fluid import snippets
from oracle import calls as oracle

HERE = Path(__file__).parent


class Line(NamedTuple):
    source: str
    tags: tuple = ()
    way: str = "eager"  # or "fluid", or "script"
    guess_at: str = ""  # a guess is tried only while no line has called this label


class Place(NamedTuple):
    """An argument, in the `call`-th public call of a line."""

    call: int
    label: str
    name: str
    key: int | str
    value: Any
    given: bool
    sure: bool  # whether the value is of the right kind, which a guess's need not be


_GUESSED = {"axis": "1", "dim": "1", "shape": "[4, 4]", "dtype": "'float32'", "perm": "[1, 0]", "value": "0.5"}
_COUNTS = ("num_", "_size", "channels", "features", "_shape", "_factor", "groups", "padding", "_dim", "step", "_max")
_TENSORS = ["u(4, 4)", "i(4, 4, lo=1)", "u(2, 2, 4)", "u(2, 2, 4, 4)", "u(1, 2, 4, 4, 4)", "u(4)"]


def _arguments(called, tensor, skip=0, **known):
    declared = list(parameters(called).values())[skip:]
    needed = [p.name for p in declared if p.default is p.empty and p.kind is not p.VAR_KEYWORD]
    counts = {name: "2" for name in needed if any(part in name for part in _COUNTS)}
    return ", ".join((counts | _GUESSED | known).get(name, tensor) for name in needed)


def _guess(called, tensor):
    label, owner = LABELS[called], OWNERS.get(called)
    if owner is paddle.Tensor:
        return f"{tensor}{label[6:]}({_arguments(called, tensor, 1)})"
    if owner:
        made = f"paddle.{LABELS[owner]}({_arguments(owner, tensor)})"
        return f"{made}.{label.rpartition('.')[2]}({_arguments(called, tensor, 1, other=made, value=tensor)})"
    source = f"paddle.{label}({_arguments(called, tensor)})"
    if not inspect.isclass(called):
        return source
    if issubclass(called, paddle.nn.Layer):
        inputs = list(inspect.signature(called.forward).parameters.values())[1:]
        return f"{source}({', '.join(tensor for p in inputs if p.default is p.empty)})"
    if issubclass(called, paddle.distribution.Distribution):
        return f"d = {source}\nd.log_prob(d.sample([2]))"
    if label.startswith("optimizer.lr."):
        return f"s = {source.replace(tensor, '0.5')}\ns.step()\ns.step()\ns()"
    if label.startswith("optimizer."):
        made = f"paddle.{label}(0.1, parameters=m.parameters())"
        return f"m = nn.Linear(2, 2)\nm(x(1, 2)).backward()\n{made}.step()\nm.weight"
    if label.startswith("nn.initializer."):
        return f"paddle.create_parameter([2, 2, 3, 3], 'float32', default_initializer={source})"
    if label.startswith("vision.transforms."):
        return f"{source.replace(tensor, '0.4' if 'Transform' in label else '2')}(u(3, 6, 6))"
    return source


def _scripts():
    texts = re.split(r"\n(?=\S)", (HERE / "scripts.txt").read_text())
    found = [snippets.Case(text.strip()) for text in texts if text[0] != "#"]
    makers = [label for called, label in LABELS.items() if "pretrained" in parameters(called)]
    made = [Line(f"with paddle.LazyGuard(): paddle.{label}(num_classes=2)\nNone", (), "script") for label in makers]
    return [Line(case.source, tuple(case.tags), "script") for case in found] + made


def lines():
    """Slow loops and guesses come last, since an argument is made wrong only in the first line that passes it."""
    own = [text for text in (HERE / "more_calls.txt").read_text().splitlines() if text and text[0] != "#"]
    found = [Line(case.source, case.tags) for area in oracle.areas() for case in oracle.cases(area)]
    for area in snippets.areas():
        found += [Line(case.source, tuple(case.tags), "fluid") for case in snippets.cases(area)]
    found = [line for line in found if "script" not in line.tags and "repr(" not in line.source]
    found += [Line(text, (), "fluid" if "static." in text else "eager") for text in own]
    for called, label in LABELS.items():
        way = "fluid" if label.startswith(("fluid.", "static.")) else "eager"
        found += [Line(_guess(called, tensor), (), way, label) for tensor in _TENSORS]
    found = [line for line in found if not LASTING.search(line.source)]
    found = [line for line in found + _scripts() if not left_out(line.source)]
    return sorted(found, key=lambda line: (bool(line.guess_at), line.way != "script" and "for " in line.source))


def pieces(line):
    """Each with the spellings of its calls. A piece that has no new one need not be run."""
    *first, last = ast.parse(line.source).body
    for item in last.value.elts if isinstance(last.value, ast.Tuple) else [last.value]:
        calls = [node for top in (*first, item) for node in ast.walk(top) if isinstance(node, ast.Call)]
        calls = [(f"{line.way} {call.func.attr}", call) for call in calls if isinstance(call.func, ast.Attribute)]
        spellings = {
            f"{name} {each}" for name, call in calls for each in (len(call.args), *[k.arg for k in call.keywords])
        }
        yield line._replace(source="\n".join(map(ast.unparse, [*first, item]))), spellings


class _Diverted(ast.NodeTransformer):
    def visit_Call(self, node):
        self.generic_visit(node)
        return ast.Call(ast.Name("_through", ast.Load()), [node.func, *node.args], node.keywords)


def _run_script(source):
    home = os.getcwd()
    with tempfile.TemporaryDirectory(dir=home) as folder:
        os.chdir(folder)
        try:
            with contextlib.suppress(props.Sent):
                exec(source, {name: getattr(props, name) for name in props.__all__})
        except Exception as error:
            return {"raises": error}
        finally:
            os.chdir(home)
    return {"gives": []}


class Runner:
    """Runs a line as it is, which lists its `places`, or with one of them wrong."""

    def __init__(self, line):
        self.line, self.places = line, []
        self._statements = ast.unparse(_Diverted().visit(ast.parse(line.source)))
        self._forward, self._both = self._case("nograd"), self._case()

    def _case(self, *tags):
        if self.line.way == "eager":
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
        if self.line.way == "eager":
            return oracle.eagerly(case)
        is_static = self.line.way == "fluid" or "static" in self.line.tags
        if is_static:
            paddle.enable_static()
        try:
            if self.line.way == "fluid":
                return snippets.outcome(case)
            with snippets.fresh_programs() if is_static else contextlib.nullcontext():
                return _run_script(self._statements)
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
        tensors = {p.name for p in declared if "Tensor" in str(p.annotation) or p.name == "self"}
        for name, key, value, given in found:
            sure = not (self.line.guess_at and paddle.is_tensor(value)) or name in tensors
            self.places.append(Place(self._count, label, name, key, value, given, sure))
