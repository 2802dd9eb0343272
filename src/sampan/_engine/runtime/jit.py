"""From the DSL's text to an address that can be called."""

from __future__ import annotations

import ctypes
import functools
import hashlib
import os
import sys
import threading
from collections.abc import Iterable
from typing import Any

from sampan._engine.core import settings
from sampan._engine.dsl.function import SELF, Function
from sampan._engine.runtime import cache
from sampan._engine.runtime.isa import Isa

_PIPELINE = "1"  # part of the cache's key: change it whenever `object_code` changes
lock = threading.RLock()
_addresses: dict[str, int] = {}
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
def _engine() -> Any:
    """One engine holds every kernel. It takes over the machine that it is given, so that one is not shared."""
    engine = _llvm().create_mcjit_compiler(_llvm().parse_assembly(""), _machine(""))
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine))  # workers may still be spinning in it at exit
    return engine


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


def load(function: Function, isa: Isa, label: str) -> int:
    """The function's address, from memory, from disk or from the compiler."""
    global compilations
    source = function.source()
    with lock:
        llvm = _llvm()
        identity = f"{_PIPELINE} {llvm.llvm_version_info} {llvm.get_process_triple()} {isa.cpu}\n{source}"
        key = hashlib.sha256(identity.encode()).hexdigest()[:40]
        if key not in _addresses:
            name, engine = f"sampan_{key}", _engine()
            if settings.dump == "kernels":
                print(f"; {label}\n{source}", file=sys.stderr)
            if (code := cache.fetch(key)) is None:
                code = object_code(source.replace(SELF, f"@{name}"), isa.cpu)
                compilations += 1
                cache.store(key, code)
            _resolve(function.externals)
            if not engine.get_function_address(name):  # it is there already if Ctrl-C cut an earlier call short
                engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            engine.finalize_object()
            _addresses[key] = engine.get_function_address(name)
        return _addresses[key]
