"""The public names that are called wrongly. Nothing here reaches a network, another process or a user's files."""

import importlib
import inspect
import re

import paddle

MODULES = """. linalg fft signal special nn nn.functional nn.utils nn.init nn.initializer compat compat.nn
    compat.nn.functional autograd amp optimizer optimizer.lr regularizer metric io distribution geometric text
    vision.ops vision.transforms incubate incubate.nn incubate.nn.functional static.nn fluid.layers fluid.dygraph
    fluid.nets fluid.contrib.layers"""
# Files, downloads, workers, devices, and switches of the whole process. A line that holds one of these is never run.
LEFT_OUT = re.compile(
    r"\b(\w*(save|load|Load|read_file|reader|Parallel|Place|Stream|Event|cuda|dlpack|signal_handler)\w*|hub|datasets?"
    r"|distributed|open|os|S\.\w+|Env|prepare_context|double_buffer|device_guard|get_worker_info|WMT1[46]|Conll05st|Imdb"
    r"|Imikolov|Movielens|UCIHousing|(en|dis)able_(static|dygraph|imperative)|ProgramTranslator|guard"
    r"|set_(default_\w+|device|flags|global_initializer|printoptions|grad_enabled|image_backend))\b"
)


def _gather():
    found = {}
    for path in MODULES.split():
        module = paddle if path == "." else importlib.import_module(f"paddle.{path}")
        for name in module.__all__:
            value = getattr(module, name)
            if (inspect.isfunction(value) or inspect.isclass(value)) and not LEFT_OUT.search(name):
                found.setdefault(value, f"{path}.{name}".lstrip("."))
    for name, method in inspect.getmembers(paddle.Tensor, inspect.isfunction):
        if name[0] != "_" and not LEFT_OUT.search(name):
            found.setdefault(method, f"Tensor.{name}")
    return found


LABELS = _gather()


def describe(called):
    """The label of a public function, class, method or callable object, its plain form, and what that is bound to."""
    if inspect.isfunction(called) or inspect.isclass(called):
        return LABELS.get(called), called, ()
    if inspect.ismethod(called):
        owner, function = called.__self__, called.__func__
        if isinstance(owner, paddle.Tensor) and function in LABELS:
            return LABELS[function], function, (owner,)
        return (called.__qualname__ if type(owner) in LABELS or isinstance(owner, paddle.Tensor) else None), called, ()
    return (f"{LABELS[type(called)]}()" if type(called) in LABELS else None), called, ()


def parameters(called):
    try:
        return inspect.signature(called.forward if isinstance(called, paddle.nn.Layer) else called).parameters
    except (TypeError, ValueError):
        return {}
