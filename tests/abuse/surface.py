"""The public functions, classes and methods, and those among them that the sweep must not call."""

import enum
import importlib
import inspect
import re
from pathlib import Path

import paddle

# Matched against labels and against the text of a line. A line that holds one of these is never run.
LEFT_OUT = {
    "they download, or open sockets": re.compile(
        r"\b(hub|download|(?<!fluid\.)dataset\.\w+|text\.datasets|WMT1[46]|Conll05st|Imdb|Imikolov|Movielens|UCIHousing|\w*MNIST"
        r"|Cifar10+|Flowers|VOC2012|pretrained|Wandb\w+|VisualDL|wait_server_ready)\b"
    ),
    "they start processes": re.compile(r"\b(launch|spawn|multiprocess\w+|(InMemory|Queue)Dataset|DatasetBase)\b"),
    "they are for other devices": re.compile(r"\b(\w*cuda\w*|xpu\w*|(CUDA|XPU|Custom)Place|\w*Stream\w*|Event)\b"),
    "they trust an address in memory": re.compile(r"\bshare_external_data_by_ptr_name\b"),
}
# Files, workers, and switches of the whole process. Only scripts.txt calls these, and each script has its own process.
LASTING = re.compile(
    r"\b(\w*(save|load|Load|read_file|reader|Reader|Parallel|Place|dlpack|signal_handler|[pP]rofiler|guard|prim)\w*"
    r"|distributed|fleet|jit|inference|models|datasets|open|os|S\.\w+|Env|prepare_context|double_buffer|switch(_\w+_program)?|core"
    r"|(en|dis)able_\w+|ProgramTranslator|autotune|debugging|proxy|try_import"
    r"|set_(default_\w+|device|flags|global_initializer|printoptions|grad_enabled|image_backend|gradient_clip))\b"
)
# Where a name has several homes, the first of these gives its label.
_FIRST = """. linalg fft signal special nn nn.functional nn.utils nn.init nn.initializer compat compat.nn
    compat.nn.functional autograd amp optimizer optimizer.lr regularizer metric io distribution geometric text
    vision.ops vision.transforms incubate incubate.nn incubate.nn.functional static static.nn"""


def _modules():
    root = Path(paddle.__file__).parent
    paths = [(path.parent if path.stem == "__init__" else path.with_suffix("")) for path in root.rglob("*.py")]
    names = {".".join(path.relative_to(root).parts) for path in paths}
    public = [name for name in names if name and not re.search(r"(^|\.)_", name)]
    return _FIRST.split() + sorted(public, key=lambda name: (name.startswith(("fluid", "base")), name.count("."), name))


def parameters(called):
    try:
        return inspect.signature(called.forward if isinstance(called, paddle.nn.Layer) else called).parameters
    except (TypeError, ValueError):
        return {}


def _is_ours(value):
    return (inspect.isfunction(value) or inspect.isclass(value)) and value.__module__.startswith("sampan")


def _gather():
    """The labels by function or class, and for each method the first public class that has it."""
    labels, owners = {}, {}
    for path in _modules():
        module = paddle if path == "." else importlib.import_module(f"paddle.{path}")
        for name in getattr(module, "__all__", ()):
            if name[0] != "_" and _is_ours(value := getattr(module, name)) and not isinstance(value, enum.EnumMeta):
                labels.setdefault(value, f"{path}.{name}".lstrip("."))
    # Bases come first, so that an inherited method is named after the class that defines it.
    for owner in sorted(filter(inspect.isclass, labels), key=lambda each: (each is not paddle.Tensor, len(each.mro()))):
        for name, method in inspect.getmembers(owner, inspect.isroutine):
            function = getattr(method, "__func__", method)
            hidden = name[0] == "_" or (name == "forward" and issubclass(owner, paddle.nn.Layer))
            new = inspect.isfunction(function) and _is_ours(function) and function not in labels
            if new and not hidden and len(parameters(method)) > _takes_self(owner, name):
                labels[function], owners[function] = f"{labels[owner]}.{name}", owner
    return labels, owners


def _takes_self(owner, name):
    """A tensor counts as an argument of its methods, since its dtype and shape can be wrong."""
    return owner is not paddle.Tensor and inspect.isfunction(inspect.getattr_static(owner, name))


LABELS, OWNERS = _gather()


def left_out(text):
    """The reason, if there is one."""
    return next((reason for reason, pattern in LEFT_OUT.items() if pattern.search(text)), None)


def describe(called):
    """The label of a public function, class, method or callable object, its plain form, and what that is bound to."""
    if inspect.isfunction(called) or inspect.isclass(called):
        return LABELS.get(called), called, ()
    if inspect.ismethod(called):
        owner, function = called.__self__, called.__func__
        if isinstance(owner, paddle.Tensor) and function in LABELS:
            return LABELS[function], function, (owner,)
        return LABELS.get(function, called.__qualname__ if isinstance(owner, paddle.Tensor) else None), called, ()
    return (f"{LABELS[type(called)]}()" if type(called) in LABELS else None), called, ()
