"""PTX: what the workloads' kernels come to under ptxas, the disk cache, and what can go wrong on the way."""

import contextlib
import importlib.metadata
import importlib.util
import re
import sys
from pathlib import Path
from unittest import mock

import pytest

from cuda import assembler, hosted
from cuda.simulation import simulated
from ops import harness
from sampan._engine.backends.building import PythonStep
from sampan._engine.backends.cuda import assemble, ptx
from sampan._engine.backends.cuda.kernel import kernel
from sampan._engine.backends.cuda.steps import Launch, LibraryCall
from sampan._engine.core import devices
from sampan._engine.core.dtypes import bfloat16, float16, float32, float64
from sampan._engine.dsl import vmath
from sampan._engine.runtime import cache

_spec = importlib.util.spec_from_file_location("workloads", Path(__file__).parents[2] / "benchmarks" / "workloads.py")
workloads = sys.modules.setdefault("workloads", importlib.util.module_from_spec(_spec))
_spec.loader.exec_module(workloads)
_assembled = set()


@contextlib.contextmanager
def planning():
    """Yields a list that gets every step that the simulated GPU is given. None is run."""
    found = []

    def launcher(session, layout, steps):
        found.extend(steps)
        return lambda *_: None

    with simulated(memory=8 << 30), mock.patch.object(assemble, "Launcher", launcher):
        yield found


def steps_of(name, amp):
    """Of some eager and compiled training at full size."""
    with planning() as found:
        training = workloads.Training(name, device="gpu")
        step = training.stepper("step", amp)
        for number in range(4):  # the first calls run eagerly
            step(*training.batches[number % 2])
    return found


@assembler.needs_ptxas
@harness.each_case(hosted.calls_a_library)
def test_the_kernels_around_a_librarys_calls_assemble(case, batches):
    """The bare grid has no libraries, so test_grid_records.py does not see these."""
    runs = [(call, harness.main_dtype(case)) for call in case.calls]
    runs += [(case.calls[0], dtype) for dtype in harness.sorted_dtypes(case) if dtype.kind != "c"]
    with planning() as steps, devices.using(0):
        for call, dtype in runs:
            harness.run(case, call, harness.draw(call, dtype), gradients=True)
    assert any(isinstance(step, LibraryCall) for step in steps)
    batches.add(step.kernel for step in steps if isinstance(step, Launch))


@assembler.needs_ptxas
@pytest.mark.parametrize(("name", "amp"), [*[(name, None) for name in workloads.WORKLOADS], ("gpt", "bfloat16")])
def test_every_kernel_of_a_workload_assembles_and_stays_in_registers(name, amp, tmp_path):
    steps = steps_of(name, amp)
    assert not [step.node.op for step in steps if isinstance(step, PythonStep)]
    kernels = {step.kernel for step in steps if isinstance(step, Launch)}
    assert len(kernels) > 5
    kernels = sorted(kernels - _assembled, key=lambda each: each.name)
    _assembled.update(kernels)
    for architecture in assembler.ARCHITECTURES if kernels else ():
        usage = assembler.assemble(kernels, architecture, tmp_path, optimise=architecture == 80)
        for each in kernels if architecture == 80 else ():
            # libdevice keeps a few words on the stack for the sine of a huge angle.
            assert usage[each.name].stack <= (32 if re.search("__nv_(sin|cos)", each.source) else 0), each.source
            assert not re.search(r"\b(ld|st)\.(v\d\.)?[bfsu]\d", each.ptx(80)), "an access has no address space"


@kernel
def mixture(k, words):
    x, y, z = k.output("x", float64), k.output("y", bfloat16), k.output("z", float16)
    total = sum(k.integers("many", words)).to(float64)
    x[0] = vmath.sin(x[0]) % vmath.cos(x[1]) + total
    y[0], z[0] = k.convert(z[1], bfloat16), k.convert(k.shuffle(k.convert(y[1], float32), "bfly", 1), float16)
    k.barrier()


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SAMPAN_CACHE_DIR", str(tmp_path / "cache"))
    return mock.patch.object(ptx, "_emit", wraps=ptx._emit)


@assembler.needs_ptxas
@pytest.mark.parametrize(("architecture", "target"), [(70, 70), (75, 75), (86, 80), (120, 80)])
def test_older_and_newer_devices(architecture, target, tmp_path):
    made = mixture(1)(False)
    assert f".version 8.0\n.target sm_{target}\n" in made.ptx(architecture)
    assert assembler.assemble([made], min(architecture, 90), tmp_path)[made.name].registers


@assembler.needs_ptxas
def test_more_than_four_kilobytes_of_arguments(tmp_path):
    assert assembler.assemble([made := mixture(600)(False)], 80, tmp_path)[made.name].registers


@assembler.needs_ptxas
def test_ptxas_refuses_bad_text(tmp_path):
    good = mixture(1)(False)
    bad = mock.Mock(ptx=lambda architecture: good.ptx(architecture).replace("shfl.sync.bfly", "shfl.sync.side"))
    with pytest.raises(AssertionError, match="error"):
        assembler.assemble([bad], 80, tmp_path)


@kernel
def doubling(k):
    x = k.output("x", float32)
    x[0] = x[0] * x[1] + x[2] / x[3].intrinsic("sqrt")


def test_arithmetic_is_rounded_as_written():
    """An instruction that names its rounding is neither fused nor approximated by ptxas."""
    arithmetic = re.findall(r"\b(?:mul|add|div|sqrt|fma)\.[\w.]*f32", doubling()(False).ptx(80))
    assert sorted(arithmetic) == ["add.rn.f32", "div.rn.f32", "mul.rn.f32", "sqrt.rn.f32"]


def test_ptx_comes_from_the_disk_cache_unless_it_is_damaged(empty_cache):
    made = doubling()(False)
    with empty_cache as emit:
        text = made.ptx(80)
        assert made.ptx(90) == text and emit.call_count == 1
        (entry,) = cache.entries()
        entry.write_bytes(entry.read_bytes()[:-9])
        assert made.ptx(80) == text and emit.call_count == 2
        assert made.ptx(75) != text


def test_only_kernels_that_call_libdevice_need_its_wheel(monkeypatch):
    monkeypatch.setattr(ptx, "_libdevice", ptx._libdevice.__wrapped__)
    monkeypatch.setattr(ptx, "wheel_file", ptx.wheel_file.__wrapped__)
    monkeypatch.setattr(
        importlib.metadata, "distribution", mock.Mock(side_effect=importlib.metadata.PackageNotFoundError("nvcc"))
    )
    with pytest.raises(RuntimeError, match=r"nvidia-cuda-nvcc-cu12.*`cuda` extra"):
        mixture(1)(False).ptx(80)
    assert ".entry" in doubling()(False).ptx(80)
