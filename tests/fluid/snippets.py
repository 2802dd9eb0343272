"""Runs the snippets in cases/, on PaddlePaddle 1.8.5 or on Sampan, and summarises what they give. For Python 3.7 too.

A snippet is a line of Python and the indented lines after it. Its last statement is an expression: the results. It
sees `paddle`, `fluid`, `L` (fluid.layers), `D` (fluid.dygraph), `S` (scripts.py), `np` and:

    x(2, 3)                    normal float32 values that need a gradient; `dtype=` picks another type
    u(2, 3, lo=0.1, hi=0.9)    the same, but uniform
    i(2, 1, lo=0, hi=3)        int64 values;  b(2, 3)  booleans;  t([1.0, 2.0], dtype=None)  given values
    x(5, 3, lod=[[2, 3]])      any of them with the lengths of its sequences;  `grad=False`  with no gradient
    layer(D.Linear(2, 3))      that layer with known weights, whose gradients are compared too

By default it builds a Program whose inputs have an unknown first extent, and whose trainable parameters are given known
values. What is compared: each result's dtype, declared and real shape, values and LoD; the gradients of the inputs and
of the parameters; and the names and values of the persistable variables after one run.

A comment after two spaces on the first line may hold tags:

    dygraph      it runs under `dygraph.guard` instead
    script       it builds and runs by itself, in fresh Programs and a fresh scope, and gives arrays and plain values
    static       Sampan does not also run it in dygraph, as it does any snippet without LoD or persistable variables
    exported     the inference model that 1.8.5 made of it is recorded too, and must load and give the same results
    known        the inputs' first extents are declared
    initial      parameters keep the values of their initializers
    undeclared   1.8.5 declares a wrong shape
    random       only dtypes and shapes are compared
    nograd       1.8.5 has no right gradient
    tol=1e-2     the relative tolerance
"""

import ast
import contextlib
import importlib
import textwrap
import zlib
from pathlib import Path

import numpy as np

import paddle
from paddle import fluid

HERE = Path(__file__).parent
KEPT = 8  # numbers per array


class Case:
    def __init__(self, text):
        first, _, rest = text.partition("\n")
        first, _, tags = first.partition("  # ")
        self.source, self.tags = "\n".join([first.strip(), *textwrap.dedent(rest).splitlines()]), set(tags.split())
        self.key = " ".join([self.source, *sorted(self.tags - {"static", "undeclared"})])
        self.tolerance = next((float(tag[4:]) for tag in self.tags if tag.startswith("tol=")), 2e-4)
        self.differentiated = not self.tags & {"nograd", "random"}

    def __call__(self, input_of=None, layer=None):
        """Runs the snippet. `input_of(array, lod, needs_gradient)` makes each input."""
        numbers = np.random.RandomState(0)

        def x(*shape, dtype="float32", **options):
            return t(numbers.standard_normal(shape), dtype, **options)

        def u(*shape, lo=0.1, hi=0.9, dtype="float32", **options):
            return t(numbers.uniform(lo, hi, shape), dtype, **options)

        def i(*shape, lo=0, hi=3, dtype="int64", **options):
            return t(numbers.randint(lo, hi, shape), dtype, **options)

        def b(*shape, **options):
            return t(numbers.random_sample(shape) > 0.5, **options)

        def t(values, dtype=None, lod=(), grad=True):
            array = np.array(values, dtype)
            array = array if dtype or array.dtype != np.float64 else array.astype(np.float32)
            return input_of(array, lod, grad and self.differentiated and array.dtype.kind == "f")

        scope = {"paddle": paddle, "fluid": fluid, "L": fluid.layers, "np": np, "layer": layer}
        scope.update(x=x, u=u, i=i, b=b, t=t, D=fluid.dygraph if "D." in self.source else None)
        scope["S"] = importlib.import_module(f"{__package__ or ''}.scripts".lstrip("."))
        tree = ast.parse(self.source)
        last = ast.Expression(tree.body.pop().value)
        exec(compile(tree, "<case>", "exec"), scope)
        return flattened(eval(compile(last, "<case>", "eval"), scope))


def cases(area):
    texts = []
    for line in (HERE / "cases" / f"{area}.txt").read_text().splitlines():
        if line.startswith(" "):
            texts[-1] += "\n" + line
        elif line and line[0] != "#":
            texts.append(line)
    return [Case(text) for text in texts]


def areas():
    return sorted(path.stem for path in (HERE / "cases").glob("*.txt"))


def flattened(value):
    if isinstance(value, dict):
        return [leaf for key in sorted(value) for leaf in (key, *flattened(value[key]))]
    return [leaf for item in value for leaf in flattened(item)] if isinstance(value, (list, tuple)) else [value]


def summary(value):
    """[dtype, shape, numbers] and any LoD. A long array is folded with weights, so that every element counts."""
    lengths = []
    if hasattr(value, "numpy") and hasattr(value, "stop_gradient"):
        value = np.array(value) if hasattr(value, "__array__") else value.numpy()  # the first keeps 0-D
    elif hasattr(value, "recursive_sequence_lengths"):
        value, lengths = np.array(value), value.recursive_sequence_lengths()
    if isinstance(value, np.ndarray):
        label, array = value.dtype.name, value
    elif isinstance(value, (float, np.floating)):
        label, array = "float", np.array(value)
    else:
        value = value.item() if isinstance(value, np.generic) else value
        return value if value is None or isinstance(value, (int, str)) else str(value)
    flat = array.ravel().astype(np.float64)
    if flat.size > KEPT:
        weighted = np.nan_to_num(flat, nan=7.0, posinf=11.0, neginf=-13.0) * (1.5 + np.sin(np.arange(flat.size)))
        flat = np.bincount(np.arange(flat.size) % KEPT, weighted)
    numbers = [float(f"{number:.7g}") for number in flat]
    return [label, list(array.shape), numbers] + ([[list(map(int, level)) for level in lengths]] if lengths else [])


def known_values(name, like):
    return np.random.RandomState(zlib.crc32(name.encode())).uniform(-0.5, 0.5, like.shape).astype(like.dtype)


def _weights(array):
    return np.cos(np.arange(array.size)).reshape(array.shape).astype(array.dtype)


def _objective(results, weights):
    layers = fluid.layers
    terms = [layers.reduce_sum(layers.elementwise_mul(*pair)) for pair in zip(results, weights)]
    return layers.sums([layers.cast(term, "float64") for term in terms])


@contextlib.contextmanager
def fresh_programs():
    main, startup = fluid.Program(), fluid.Program()
    with fluid.program_guard(main, startup), fluid.unique_name.guard(), fluid.scope_guard(fluid.Scope()):
        yield main, startup


def in_a_program(case, found):
    feed, leaves, place = {}, [], fluid.CPUPlace()

    def input_of(array, lod, needs_gradient):
        name, shape = f"x{len(feed)}", list(array.shape)
        feed[name] = fluid.create_lod_tensor(array, [list(level) for level in lod], place) if lod else array
        variable = fluid.data(name, shape if "known" in case.tags else [-1, *shape[1:]], array.dtype.name, len(lod))
        variable.stop_gradient = not needs_gradient
        leaves.extend([(variable, array)] if needs_gradient else [])
        return variable

    def held(name):
        return fluid.global_scope().find_var(name).get_tensor()

    def start():
        executor.run(startup)
        for parameter in parameters if "initial" not in case.tags else ():
            held(parameter.name).set(known_values(parameter.name, np.array(held(parameter.name))), place)

    with fresh_programs() as (main, startup):
        results = case(input_of)
        variables = [result for result in results if isinstance(result, fluid.Variable)]
        parameters = [each for each in main.all_parameters() if each.trainable and not each.stop_gradient]
        parameters.sort(key=lambda each: each.name)
        executor = fluid.Executor(place)
        start()
        fetched = executor.run(main, feed, variables, return_numpy=False)
        values = iter(fetched)
        found["gives"] = [summary(next(values) if isinstance(each, fluid.Variable) else each) for each in results]
        if "exported" in case.tags:
            found["run"] = main, dict(feed), variables, fluid.global_scope()
        found["declared"] = [list(variable.shape or ()) for variable in variables]
        lasting = sorted(variable.name for variable in startup.list_vars() if variable.persistable)
        found["keeps"] = [leaf for name in lasting for leaf in (name, summary(np.array(held(name))))]

        pairs = [(variable, np.array(value)) for variable, value in zip(variables, fetched)]
        roots = [(variable, array) for variable, array in pairs if array.dtype.kind == "f" and array.size]
        roots = [(variable, array) for variable, array in roots if not variable.stop_gradient]
        leaves += [(parameter, np.array(held(parameter.name))) for parameter in parameters]
        if not (case.differentiated and roots and leaves):
            return
        weights = [fluid.data(f"w{at}", array.shape, array.dtype.name) for at, (_, array) in enumerate(roots)]
        feed.update((weight.name, _weights(array)) for weight, (_, array) in zip(weights, roots))
        gradients = fluid.gradients(_objective([root for root, _ in roots], weights), [leaf for leaf, _ in leaves])
        gradients = gradients if isinstance(gradients, list) else [gradients]
        start()
        values = iter(executor.run(main, feed, [each for each in gradients if each is not None], return_numpy=False))
        found["gradients"] = [
            summary(np.zeros_like(array) if gradient is None else np.array(next(values)))
            for gradient, (_, array) in zip(gradients, leaves)
        ]


def in_dygraph(case, found):
    leaves = []

    def input_of(array, lod, needs_gradient):
        variable = fluid.dygraph.to_variable(array)
        variable.stop_gradient = not needs_gradient
        leaves.extend([variable] if needs_gradient else [])
        return variable

    def layer(made):
        for parameter in made.parameters():
            if not parameter.stop_gradient and "initial" not in case.tags:
                parameter.set_value(known_values(parameter.name, parameter.numpy()))
            leaves.extend([] if parameter.stop_gradient else [parameter])
        return made

    with fluid.dygraph.guard(fluid.CPUPlace()), fluid.unique_name.guard():
        results = case(input_of, layer)
        found["gives"] = [summary(result) for result in results]
        roots = [each for each in results if not getattr(each, "stop_gradient", True)]
        roots = [root for root in roots if root.numpy().dtype.kind == "f" and root.numpy().size]
        if case.differentiated and roots and leaves:
            _objective(roots, [fluid.dygraph.to_variable(_weights(root.numpy())) for root in roots]).backward()
            gradients = [(leaf.gradient(), leaf.numpy()) for leaf in leaves]
            found["gradients"] = [summary(np.zeros_like(like) if each is None else each) for each, like in gradients]


def as_a_script(case, found):
    with fresh_programs():
        found["gives"] = [summary(result) for result in case(lambda array, lod, needs_gradient: array)]


def outcome(case, way=None):
    """The summaries, and the exception if there was one: under "raises" or, after the results, "backward raises"."""
    way = way or (in_dygraph if "dygraph" in case.tags else as_a_script if "script" in case.tags else in_a_program)
    found = {}
    try:
        way(case, found)
    except Exception as error:
        found["backward raises" if "gives" in found else "raises"] = error
    return found
