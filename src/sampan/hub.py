"""Models that a folder offers through its hubconf.py. Loading one runs that file."""

from __future__ import annotations

import builtins as _builtins
import importlib.util as _util
import os as _os
import sys as _sys
import typing as _typing

from sampan._checks import Arguments as _Arguments
from sampan._engine.core import errors as _errors

__all__ = ["help", "list", "load", "load_state_dict_from_url"]


def _hubconf(call: str, repo_dir: str, source: str) -> dict[str, _typing.Any]:
    _Arguments(call).choice("source", source, "github", "gitee", "local")
    if source != "local":
        raise _errors.unimplemented(call, f"source={source!r} is not supported. Clone it, and pass source='local'.")
    folder = _os.path.abspath(repo_dir)
    if not _os.path.isfile(path := _os.path.join(folder, "hubconf.py")):
        raise RuntimeError(f"{call}: there is no {path}.")
    spec: _typing.Any = _util.spec_from_file_location("hubconf", path)
    module = _util.module_from_spec(spec)
    _sys.path.insert(0, folder)
    try:
        spec.loader.exec_module(module)
    except ImportError as error:
        raise RuntimeError(f"{call}: {path} cannot be imported: {error}") from error
    finally:
        _sys.path.remove(folder)
    return vars(module)


def _entry(call: str, names: dict[str, _typing.Any], model: str) -> _typing.Any:
    _Arguments(call).require(isinstance(model, str), "model", model, "a function's name")
    if not callable(names.get(model)):
        raise RuntimeError(f"{call}: hubconf.py has no callable {model!r}. It has {_entries(names)}.")
    return names[model]


def _entries(names: dict[str, _typing.Any]) -> _builtins.list[str]:
    return sorted(name for name, value in names.items() if callable(value) and not name.startswith("_"))


def list(repo_dir: str, source: str = "github", force_reload: bool = False) -> _builtins.list[str]:
    """The names of the models."""
    return _entries(_hubconf("hub.list", repo_dir, source))


def help(repo_dir: str, model: str, source: str = "github", force_reload: bool = False) -> str | None:
    """A model's docstring."""
    return _entry("hub.help", _hubconf("hub.help", repo_dir, source), model).__doc__


def load(
    repo_dir: str, model: str, source: str = "github", force_reload: bool = False, **kwargs: _typing.Any
) -> _typing.Any:
    """Calls a model's function with `kwargs`."""
    names = _hubconf("hub.load", repo_dir, source)
    if lacking := [name for name in names.get("dependencies") or () if _util.find_spec(name) is None]:
        raise RuntimeError(f"hub.load: the model needs {', '.join(lacking)}. Install them first.")
    return _entry("hub.load", names, model)(**kwargs)


def load_state_dict_from_url(
    url: str, model_dir: str | None = None, check_hash: bool | str = False, file_name: str | None = None,
    map_location: str | None = None,
) -> _typing.Any:  # fmt: skip
    """Downloads a checkpoint unless `model_dir` has it, and loads it. `check_hash` may be its MD5 sum."""
    from sampan._engine.core import devices
    from sampan.framework import io
    from sampan.utils import download

    call = "load_state_dict_from_url"
    _Arguments(call).choice("map_location", map_location, None, "cpu", "numpy", "np")
    _Arguments(call).require(check_hash is not True, "check_hash", check_hash, "False or an MD5 sum")
    folder = model_dir or _os.path.join(_os.path.dirname(download.WEIGHTS_HOME), "hub", "checkpoints")
    path = file_name and _os.path.join(folder, file_name)
    if not (path and _os.path.exists(path)):
        fetched = download.get_path_from_url(url, folder, str(check_hash) if check_hash else None)
        _os.replace(fetched, path := path or fetched)
    with devices.at(None if map_location == "cpu" else devices.current.device):
        return io.load(path, return_numpy=map_location in ("numpy", "np"))
