import contextlib
import json
import os
import socket
import sys

import pytest

import sampan as paddle
from distributed.jobs import LAUNCH, RANKS, until
from sampan import distributed as dist
from sampan._engine.comm import membership, waits
from sampan._engine.runtime import threads
from sampan.distributed import fleet
from sampan.distributed.fleet.base.private_helper_function import wait_server_ready
from sampan.distributed.launch import _arguments


def reports(job, size):
    found = [json.loads((job.folder / f"report.{rank}").read_text()) for rank in range(size)]
    assert [each["before"] for each in found] == [[rank, size] for rank in range(size)]
    assert {each["total"] for each in found} == {size * (size + 1) // 2}
    return found


@pytest.mark.parametrize("starter", ["apart", "launched", "spawned", "by_mpiexec", "by_slurm"])
def test_each_way_to_start(job, starter):
    getattr(job, starter)(2, "report.py", "--lr", "a b").succeeds()
    for report in reports(job, 2):
        assert report["argv"] == ["--lr", "a b"]
        assert report["threads"] == max(threads.wanted() // 2, 1) or "OMP_NUM_THREADS" in os.environ
        assert starter == "by_mpiexec" or set(report["listening"]) <= {"0100007F"}  # mpiexec lends its own socket
    if starter == "launched":
        assert job.logs() == ["rank 0 speaks\n", "rank 1 speaks\n"]
        assert "rank 0 speaks" in job.outputs()[0] and "rank 1" not in job.outputs()[0]
    if starter == "spawned":
        assert job.outputs()[0].endswith("[0, 1]\n")


def test_spawning_by_fork(job):
    assert job.spawned(2, "report.py", METHOD="fork").succeeds().outputs()[0].endswith("[0, 1]\n")


def test_the_mpiexec_of_another_library_is_refused(job):
    job.start(sys.executable, RANKS / "report.py", OMPI_COMM_WORLD_RANK=0, OMPI_COMM_WORLD_SIZE=2)
    assert job.statuses() == [1]
    assert "Open MPI's mpiexec started this job" in job.outputs()[0]


def test_nodes_with_a_launcher_each(job):
    for node, size in enumerate((1, 2)):
        job.launched(size, "report.py", flags=["--nnodes=2", f"--master=127.0.0.1:{job.port}", f"--log_dir=log{node}"])
    found = reports(job.succeeds(), 3)
    assert sorted(each["PADDLE_LOCAL_RANK"] for each in found) == ["0", "0", "1"]
    assert all(each["PADDLE_CURRENT_ENDPOINT"] in each["PADDLE_TRAINER_ENDPOINTS"].split(",") for each in found)


def test_nodes_restart_together(job):
    for node in range(2):
        flags = ["--nnodes=2", f"--master=127.0.0.1:{job.port}", f"--rank={node}", f"--log_dir=log{node}"]
        job.launched(1, "resumable.py", "state.pdparams", 4, flags=[*flags, "--max_restart=1"])
    first, second = (log.split()[-4:] for log in job.succeeds().logs())
    assert first == second and first[1] == "3"


def test_strangers_neither_join_a_job_nor_end_it(job):
    def connect():
        with contextlib.suppress(OSError):
            return socket.create_connection(("127.0.0.1", job.port))

    job.one_apart(0, 2, "report.py")
    hello = {"protocol": "sampan 1", "role": "rank", "index": 1, "total": 2, "key": "guess"}
    lines = [b"", b"GET / HTTP/1.0\r\n\r\n", b"\xff\x00\n", b"[" * 100_000 + b"\n", b"x" * (2 << 20), b"cmd=abort\n"]
    changes = [{}, {"role": "node"}, {"role": "pmi"}, {"role": []}, {"index": "1"}, {"key": "\ud800"}, {"failed": "no"}]
    with contextlib.ExitStack() as stack:
        for line in lines + [json.dumps(hello | change).encode() + b"\n" for change in changes]:
            with contextlib.suppress(OSError):
                stack.enter_context(until(connect)).sendall(line)
        until(connect).close()
        assert job.one_apart(1, 2, "report.py", PADDLE_JOB_ID="another").wait() == 1
        job.one_apart(1, 2, "report.py")
        assert job.statuses() == [0, 1, 0]
    assert "another job is using this port" in job.outputs()[1]
    reports(job, 2)


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ("--nnodes 2", "needs --master"),
        ("--nnodes 2:4 --master a:1", "--nnodes is refused"),
        ("--server_num 2", "parameter servers"),
        ("--master etcd://a:1", "etcd"),
        ("--master a", "host:port"),
        ("--nproc_per_node 0", "positive"),
        ("--rank 1", "below --nnodes"),
    ],
)
def test_flags_that_are_refused(flags, complaint, capsys):
    with pytest.raises(SystemExit):
        _arguments.parse([*flags.split(), "train.py"])
    assert complaint in capsys.readouterr().err


def test_flags_and_their_variables(monkeypatch):
    monkeypatch.setenv("PADDLE_NPROC_PER_NODE", "3")
    options, request, unknown = _arguments.parse(["--ips=a,b", "--host=b", "--odd=1", "train.py", "--rank", "7"])
    assert (request.ranks, request.nodes, request.index, request.master) == (3, 2, 1, ("a", 6070))
    assert (options.arguments, options.max_restart, unknown) == (["--rank", "7"], 0, ["--odd=1"])
    monkeypatch.delenv("PADDLE_NPROC_PER_NODE")
    assert _arguments.parse(["--gpus", "0,1", "train.py"])[1].ranks == 2


def test_a_missing_script_and_a_plain_program(job):
    job.start(*LAUNCH, "absent.py")
    job.start(*LAUNCH, sys.executable, "-c", "raise SystemExit(7)")
    assert job.statuses() == [1, 7]
    assert "absent.py is not" in job.outputs()[0] and "rank 0 exited with status 7" in job.outputs()[1]


@pytest.mark.parametrize(
    ("nodes", "first"), [("gpu[03-05,09],cpu1", "gpu03"), ("a,b[1-2]", "a"), ("r[1,4]n[7-9]", "r1n7")]
)
def test_slurm_s_first_node_is_the_master(monkeypatch, nodes, first):
    for name, value in {"STEP_NUM_TASKS": "4", "STEP_NUM_NODES": "2", "PROCID": "3", "STEP_NODELIST": nodes}.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    assert (dist.get_rank(), dist.get_world_size()) == (3, 4)
    assert membership.rendezvous(membership.current()).host == first


def test_an_old_report_is_no_deadlock():
    def waiting(lane, index, **issued):
        return {"waiting": {"lane": lane, "index": index, "ranks": [0, 1], "call": lane}, "issued": issued}

    assert waits.deadlock({0: waiting("a", 0, a=1), 1: waiting("b", 0, a=1, b=1)}) is None
    assert "wait for each other" in waits.deadlock({0: waiting("a", 0, a=1), 1: waiting("b", 0, b=1)})


def test_a_lone_process():
    with pytest.warns(UserWarning, match="only process"):
        assert dist.init_parallel_env() is None
    with pytest.warns(UserWarning, match="only process"):
        model = paddle.DataParallel(net := paddle.nn.Linear(2, 2))
    model(paddle.ones([3, 2])).sum().backward()
    assert net.bias.grad.tolist() == [3, 3] and list(model.state_dict()) == ["weight", "bias"]
    assert (dist.get_rank(), dist.get_world_size(), dist.is_initialized()) == (0, 1, False)
    with pytest.raises(RuntimeError, match="init_parallel_env"):
        dist.all_reduce(paddle.ones([1]))
    assert fleet.Fleet().init(is_collective=True).distributed_model(net) is net


@pytest.mark.parametrize("change", [{"pipeline": True}, {"sharding": True}, {"hybrid_configs": {"mp_degree": 2}}])
def test_other_strategies_are_refused_by_name(change):
    strategy, ((field, value),) = fleet.DistributedStrategy(), change.items()
    setattr(strategy, field, value)
    with pytest.raises(NotImplementedError, match="mp_degree" if field == "hybrid_configs" else field):
        fleet.Fleet().init(is_collective=True, strategy=strategy)
    with pytest.raises(TypeError, match="no field"):
        strategy.find_unused = True
    net = paddle.nn.Linear(2, 2)
    with pytest.raises(NotImplementedError, match="p_g_os"):
        dist.sharding.group_sharded_parallel(net, paddle.optimizer.SGD(parameters=net.parameters()), "p_g_os")


def test_waiting_for_a_server(monkeypatch):
    monkeypatch.setenv("PADDLE_PG_TIMEOUT", "1")
    with socket.create_server(("127.0.0.1", 0)) as server:
        endpoints = [f"127.0.0.1:{server.getsockname()[1]}"]
        wait_server_ready(endpoints)
    with pytest.raises(TimeoutError, match="nothing listens"):
        wait_server_ready(endpoints)
