"""From the DSL's text to an address that can be called, for as long as somebody holds it."""

from __future__ import annotations

import ctypes
import functools
import hashlib
import os
import sys
import threading
import weakref
from collections.abc import Iterable
from typing import Any, NamedTuple

from sampan._engine.core import settings, timing
from sampan._engine.dsl.function import SELF, Function
from sampan._engine.runtime import aside, cache
from sampan._engine.runtime.isa import Isa

_PIPELINE = "1"  # part of the cache's key: change it whenever `object_code` changes
# LLVM unloads only whole engines. A function takes two of the 65,530 mappings that Linux allows, and an engine 40 KB.
_PER_ENGINE = 8


class _Lease:
    """An engine is unloaded when nobody holds this."""


class Address(int):
    """The function stays loaded while this object lives, but not for a plain `int` made from it."""

    lease: _Lease


class _Engine(NamedTuple):
    llvm: Any
    lease: weakref.ref[_Lease]  # with no callback, in which a Ctrl-C would be lost
    keys: list[str]


lock = threading.RLock()
_engines: list[_Engine] = []
ctypes.pythonapi.Py_IncRef(ctypes.py_object(_engines))  # workers may still be spinning in one at exit
_addresses: dict[str, tuple[_Engine, int]] = {}
compilations = 0  # kernels that were not in the disk cache

if hasattr(os, "register_at_fork"):  # a child forked in mid-compilation would inherit LLVM's locks, held for ever
    os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)


@functools.cache
def _llvm() -> Any:
    from llvmlite import binding

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding


def _machine(cpu: str, triple: str | None = None) -> Any:
    target = _llvm().Target.from_triple(triple or _llvm().get_process_triple())
    return target.create_target_machine(cpu=cpu, opt=2, codemodel="jitdefault", jit=True)


_emitter = functools.cache(_machine)


@functools.cache
def _compiler() -> str:
    with lock:
        return f"{_PIPELINE} {_llvm().llvm_version_info} {_llvm().get_process_triple()}"


def run_passes(module: Any, machine: Any, names: Iterable[str]) -> None:
    llvm = _llvm()
    passes = llvm.create_new_module_pass_manager()
    for name in names:
        getattr(passes, f"add_{name}_pass")()
    with llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=1)) as builder:
        passes.run(module, builder)
        llvm.ffi.lib.LLVMPY_DisposeNewModulePassManger(passes)  # llvmlite's own close() leaks it
        passes.detach()


def object_code(source: str, cpu: str, triple: str | None = None) -> bytes:
    llvm, machine = _llvm(), _emitter(cpu, triple)
    with llvm.create_context() as context, llvm.parse_assembly(source, context) as module:
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        # The DSL has already vectorised and hoisted, so a few clean-ups do what the full pipeline would.
        run_passes(module, machine, ["sroa", "simplify_cfg"])
        return machine.emit_object(module)


def _resolve(names: Iterable[str]) -> None:
    """Calling a symbol that the engine could not find would crash, so find each one first."""
    for name in names:
        if _llvm().address_of_symbol(name) is None:
            from ctypes.util import find_library

            library = ctypes.pythonapi if name.startswith("Py") else ctypes.CDLL(find_library("m") or "ucrtbase")
            _llvm().add_symbol(name, ctypes.cast(getattr(library, name), ctypes.c_void_p).value)


def _unload_unused() -> None:
    for engine in [engine for engine in _engines if engine.lease() is None]:
        for key in engine.keys:
            if _addresses.get(key, (None,))[0] is engine:
                del _addresses[key]
        _engines.remove(engine)
        engine.llvm.close()


def _engine_with_room() -> tuple[_Engine, _Lease]:
    if _engines and len(_engines[-1].keys) < _PER_ENGINE and (lease := _engines[-1].lease()):
        return _engines[-1], lease
    _unload_unused()
    with _llvm().parse_assembly("") as empty:
        llvm = _llvm().create_mcjit_compiler(empty, _machine(""))  # it takes the machine over, so that is not shared
        llvm.remove_module(empty)  # or it would be compiled
    _engines.append(_Engine(llvm, weakref.ref(lease := _Lease()), []))
    return _engines[-1], lease


def _find(key: str) -> Address | None:
    engine, number = _addresses.get(key, (None, 0))
    if engine is None or (lease := engine.lease()) is None:
        return None
    address = Address(number)
    address.lease = lease
    return address


def _link(key: str, code: bytes, externals: Iterable[str]) -> Address:
    with lock:
        while (address := _find(key)) is None:
            _resolve(externals)
            engine, _held = _engine_with_room()
            engine.keys.append(key)
            if not engine.llvm.get_function_address(name := f"sampan_{key}"):  # unless Ctrl-C cut an earlier try short
                engine.llvm.add_object_file(_llvm().ObjectFileRef.from_data(code))
            engine.llvm.finalize_object()
            _addresses[key] = engine, engine.llvm.get_function_address(name)
        return address


def _compile(key: str, source: str, cpu: str, externals: Iterable[str]) -> Address:
    global compilations
    with lock:
        if address := _find(key):  # another thread was quicker
            return address
        code = object_code(source.replace(SELF, f"@sampan_{key}"), cpu)
        compilations += 1
        cache.store(key, code)
        return _link(key, code, externals)


def load(function: Function, isa: Isa, label: str) -> Address:
    """The function's address, from memory, from disk or from the compiler."""
    source = function.source()
    key = hashlib.sha256(f"{_compiler()} {isa.cpu}\n{source}".encode()).hexdigest()[:40]
    if address := _find(key):
        return address
    if settings.dump == "kernels":
        print(f"; {label}\n{source}", file=sys.stderr)
    if (code := cache.fetch(key)) is not None:
        return _link(key, code, function.externals)
    with timing.span(timing.COMPILATION, label):
        if lock._is_owned():  # type: ignore[attr-defined]  # by this thread, under a finalizer or a signal's handler
            return _compile(key, source, isa.cpu, function.externals)
        return aside.call(_compile, key, source, isa.cpu, function.externals)
