"""Jobs whose tensors are on GPUs: simulated ones, and with `-m gpu` real ones, of which they need two."""

import re

import pytest

import paddle
from cuda.simulation import EVERYTHING, REAL, simulated
from distributed.jobs import LAUNCH, RANKS
from sampan._engine.backends.cuda import driver
from sampan.distributed._environment import gpu_variables

SAMPLE = ["buckets_leave_during_backward", "compiled_guards", "synchronized_batch_norm"]


def run(job, kind, script, *arguments, gpus="0,1"):
    if kind == "real" and driver.count() < 2:
        pytest.skip(driver.absence() or "it needs 2 GPUs")
    job.start(*LAUNCH, "--gpus", gpus, RANKS / "on_gpu.py", kind, script, *arguments, SAMPAN_KERNELS="")
    return job


@pytest.mark.parametrize("kind", ["simulated", REAL])
def test_collectives(job, kind):
    run(job, kind, "collectives.py").succeeds()
    if kind == "simulated":
        carried = {path.name.split("-")[2] for path in job.folder.glob("nccl*/0-1-*")}
        assert carried == {"all_reduce", "reduce", "reduce_scatter", "broadcast", "all_gather", "send", "recv"}


@pytest.mark.parametrize("kind", ["simulated", REAL])
def test_ranks_train_as_one_process_does(job, kind):
    run(job, kind, "training.py", *([] if EVERYTHING or kind == "real" else SAMPLE)).succeeds()


FAULTS = [
    ("breaks", "0,1", "rank 1 failed in NCCL: ncclCommGetAsyncError"),
    ("shares", "0,0", "Duplicate GPU.*needs a GPU of its own"),
    (
        "on_the_host",
        "0,1",
        r"rank 0 called all_reduce\(float32\[100\] on a GPU.*rank 1 called all_reduce\(float32\[100\],",
    ),
    ("moves", "0,1", "rank 1 called all_reduce.* on gpu:2, and earlier ones on gpu:1"),
    ("stalls", "0,1", "a GPU or the network stalled: rank 1 waits in all_reduce"),
]


@pytest.mark.parametrize(("fault", "gpus", "cause"), FAULTS if EVERYTHING else FAULTS[:2])
def test_a_fault_aborts_nccl_and_is_named_on_every_rank(job, fault, gpus, cause):
    assert run(job, "simulated", "gpu_faults.py", fault, gpus=gpus).statuses() == [1]
    logs = job.logs()
    assert len(logs) == 2 and all(re.search(cause, log) for log in logs), logs
    assert "the sum is" not in logs[1]
    assert bool(list(job.folder.glob("nccl*/aborted-1"))) == (fault not in ("shares", "on_the_host"))


@pytest.mark.parametrize(
    ("listed", "visible", "expected"),
    [("2,3", None, 3), ("6, 4", "4,5,6", 0), (None, None, 1), (None, "0,1", 1), (None, "5", 0)],
)
def test_which_gpu_a_hosts_second_rank_gets(monkeypatch, listed, visible, expected):
    monkeypatch.delenv("FLAGS_selected_gpus", raising=False)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setenv("PADDLE_LOCAL_RANK", "1")
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    for name, value in gpu_variables(listed, 1).items():
        monkeypatch.setenv(name, value)
    with simulated(gpus=4):
        assert paddle.distributed.ParallelEnv().dev_id == expected
    with simulated(gpus=0):
        assert paddle.distributed.ParallelEnv().dev_id == paddle.distributed.ParallelEnv().device_id == 0


def test_an_eager_step_never_waits_and_a_compiled_one_is_two_graphs(job):
    run(job, "simulated", "gpu_graphs.py").succeeds()
