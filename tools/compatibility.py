"""Compares Sampan's public names and signatures with PaddlePaddle's.

    python tools/compatibility.py record    on real Paddle: writes tools/paddle_api.txt
    python tools/compatibility.py page      writes docs/compatibility.md from its own prose and that record
    python tools/compatibility.py check     prints the signatures that differ

The record has a line `[module]`, and then a line `name(parameters)` for each name in that module's `__all__` and for
each method of those that are classes. A name stands alone if Paddle gives no signature for it.
"""

import enum
import functools
import importlib
import inspect
import sys
import textwrap
import types
import warnings
from pathlib import Path

import paddle

RECORD = Path(__file__).with_name("paddle_api.txt")
PAGE = Path(__file__).parents[1] / "docs" / "compatibility.md"
MARK = "<!-- tools/compatibility.py writes everything below. -->\n"
MODULES = """amp amp.debugging audio audio.features audio.functional autograd callbacks compat compat.nn
    compat.nn.functional cuda device device.cuda device.xpu distributed distributed.communication.stream
    distributed.fleet distributed.fleet.utils distributed.rpc distributed.sharding distribution distribution.transform
    fft geometric hub incubate incubate.asp incubate.autograd incubate.autotune incubate.nn incubate.nn.functional
    incubate.optimizer incubate.optimizer.functional inference io jit linalg metric nn nn.attention nn.functional
    nn.init nn.initializer nn.quant nn.utils onnx optimizer optimizer.lr profiler quantization regularizer signal sparse
    sparse.nn sparse.nn.functional special static static.nn sysconfig text utils utils.cpp_extension utils.dlpack
    utils.download utils.unique_name version vision vision.datasets vision.models vision.ops vision.transforms"""
ABSENT = object()


def spelt(value):
    """A default as text that is the same in both libraries."""
    if isinstance(value, list | tuple):
        return "..." if "..." in map(spelt, value) else f"[{', '.join(map(spelt, value))}]"
    if isinstance(value, float) and value.is_integer():
        return repr(int(value))
    return repr(value) if isinstance(value, bool | int | float | str | None) else "..."


class _Text(str):
    __slots__ = ()
    __repr__ = str.__str__


def signature_of(value, method=False):
    """The parameters with their defaults, or "" if nothing is known of them."""
    try:
        parameters = list(inspect.signature(value).parameters.values())
    except (TypeError, ValueError):
        return ""
    if method and parameters and parameters[0].kind is not inspect.Parameter.VAR_POSITIONAL:
        del parameters[0]
    # Paddle's native methods take no keywords, which there is no need to copy.
    loosened = {inspect.Parameter.POSITIONAL_ONLY: inspect.Parameter.POSITIONAL_OR_KEYWORD}
    starred = {inspect.Parameter.VAR_POSITIONAL: "args", inspect.Parameter.VAR_KEYWORD: "kwargs"}
    plain = [
        inspect.Parameter(
            starred.get(each.kind, each.name),
            loosened.get(each.kind, each.kind),
            default=each.empty if each.default is each.empty else _Text(spelt(each.default)),
        )
        for each in parameters
    ]
    return str(inspect.Signature(plain))


def describe(owner, name):
    value = getattr(owner, name)
    if not callable(value) or isinstance(value, enum.EnumMeta):
        return ""
    unbound = isinstance(inspect.getattr_static(owner, name, None), types.FunctionType | types.MethodDescriptorType)
    return signature_of(value, unbound and inspect.isclass(owner))


def _entries(owner, names, prefix=""):
    for name in sorted(set(names)):
        if name[0] == "_" or not hasattr(owner, name):
            continue
        signature, value = describe(owner, name), getattr(owner, name)
        yield prefix + name + ("" if signature == "(*args, **kwargs)" else signature)
        if inspect.isclass(value) and not prefix and value is not paddle.Tensor:
            methods = [key for key, member in vars(value).items() if inspect.isfunction(member)]
            yield from _entries(value, methods, f"{name}.")


def record():
    if hasattr(paddle, "__sampan_version__"):
        sys.exit("This must run on real PaddlePaddle.")
    lines = ["[paddle]", *_entries(paddle, paddle.__all__)]
    lines += ["[paddle.Tensor]", *_entries(paddle.Tensor, dir(paddle.Tensor))]
    for name in MODULES.split():
        module = importlib.import_module(f"paddle.{name}")
        own = [key for key, value in vars(module).items() if getattr(value, "__module__", None) == module.__name__]
        lines += [f"[paddle.{name}]", *_entries(module, getattr(module, "__all__", None) or own)]
    RECORD.write_text("\n".join(lines) + "\n")


def recorded():
    """{module: {name: signature}}"""
    modules = {}
    for line in RECORD.read_text().splitlines():
        if line[0] == "[":
            names = modules[line.strip("[]")] = {}
        else:
            name, bracket, rest = line.partition("(")
            names[name] = bracket + rest
    return modules


def find(dotted):
    """What Sampan has under a name, by attribute access as a program would, or ABSENT."""
    return functools.reduce(lambda owner, name: getattr(owner, name, ABSENT), dotted.split(".")[1:], paddle)


def is_refused(dotted):
    """By the table, or as one of the tensor's methods for other kinds of tensor, which all share one body."""
    from sampan import _missing

    found = find(dotted)
    return isinstance(found, _missing.Absent) or getattr(found, "__code__", None) is paddle.Tensor.to_dense.__code__


def mismatches():
    """{name: (Paddle's signature, Sampan's)}, for the names that both have."""
    found = {}
    for module, names in recorded().items():
        for name, theirs in names.items():
            owner, _, last = (dotted := f"{module}.{name}").rpartition(".")
            comparable = theirs and find(dotted) is not ABSENT and not is_refused(dotted)
            if comparable and (ours := describe(find(owner), last)) != theirs:
                found[dotted] = theirs, ours
    return found


def _listed(names):
    return ", ".join(f"`{name}`" for name in names)


def generated():
    from sampan import _missing

    rows, gaps, totals = [], [], [0, 0, 0]
    for module, names in recorded().items():
        lacking = [name for name in names if find(f"{module}.{name}") is ABSENT]
        missing = [name for name in lacking if name.rpartition(".")[0] not in lacking]
        own = [name for name in names if "." not in name]
        refused, absent = sum(is_refused(f"{module}.{name}") for name in own), len(set(own) & set(missing))
        counts = [len(own) - refused - absent, refused, absent]
        totals = [total + count for total, count in zip(totals, counts)]
        rows.append(f"| `{module}` | {' | '.join(str(count or '') for count in counts)} |")
        if missing:
            gaps.append(f"- **{module}**: {'all of it' if absent == len(own) else _listed(missing)}")
    reasons = {reason: [] for reason in _missing.REASONS.values()}
    for name, reason in _missing.REASONS.items():
        reasons[reason].append(name)
    methods = [f"Tensor.{name}" for name in recorded()["paddle.Tensor"]]
    reasons["other kinds of tensor"] = [name for name in methods if is_refused(f"paddle.{name}")]
    refusals = [f"- **{reason[0].upper()}{reason[1:]}**: {_listed(names)}" for reason, names in reasons.items()]

    def wrapped(items):
        return [textwrap.fill(item, 120, subsequent_indent="  ", break_on_hyphens=False) for item in items]

    lines = [
        "", "## Module by module", "", "| Module | Exists | Refused | Missing |", "| --- | --: | --: | --: |", *rows,
        f"| All | {' | '.join(map(str, totals))} |", "", "## Refused", "",
        "Each name is under `paddle`, and includes everything beneath it.", "", *wrapped(refusals), "",
        "## Missing", "", "These include the methods that a class lacks.", "", *wrapped(gaps),
    ]  # fmt: skip
    return "\n".join(lines) + "\n"


def page():
    PAGE.write_text(PAGE.read_text().partition(MARK)[0] + MARK + generated())


def check():
    for name, (theirs, ours) in mismatches().items():
        print(f"{name}\n    Paddle {theirs}\n    Sampan {ours}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if sys.argv[1:] not in (["record"], ["page"], ["check"]):
        sys.exit(__doc__)
    globals()[sys.argv[1]]()
