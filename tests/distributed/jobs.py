"""Runs the scripts in ranks/ as real jobs, in each of the ways to start one."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

RANKS = Path(__file__).parent / "ranks"
LAUNCH = [sys.executable, "-m", "sampan", "run", "-m", "paddle.distributed.launch"]
PATIENCE = 150  # seconds, after which a job counts as hung


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


class Job:
    """Each rank leaves its process id in the folder, so that any that outlives the job is found."""

    def __init__(self, folder):
        self.folder, self.processes, self.port = folder, [], free_port()
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("PADDLE_", "OMP_"))}
        self.environment = inherited | {"SAMPAN_KERNELS": "reference", "PYTHONPATH": str(RANKS)}
        if self.environment.pop("PYTHONDONTWRITEBYTECODE", None):  # or each process would compile the package anew
            self.environment["PYTHONPYCACHEPREFIX"] = str(folder.parent / "bytecode")

    def start(self, *command, **environment):
        with (self.folder / f"output.{len(self.processes)}").open("w") as output:
            variables = self.environment | {name: str(value) for name, value in environment.items()}
            options = {"stdout": output, "stderr": output, "stdin": subprocess.DEVNULL, "start_new_session": True}
            previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
            try:
                process = subprocess.Popen(list(map(str, command)), cwd=self.folder, env=variables, **options)
            finally:
                signal.signal(signal.SIGINT, previous)
        self.processes.append(process)
        return process

    def one_apart(self, rank, size, script, *arguments, **environment):
        endpoints = ",".join(f"127.0.0.1:{self.port + each}" for each in range(size))
        variables = {"PADDLE_TRAINER_ID": rank, "PADDLE_TRAINERS_NUM": size, "PADDLE_TRAINER_ENDPOINTS": endpoints}
        return self.start(sys.executable, RANKS / script, *arguments, **variables | environment)

    def apart(self, size, script, *arguments, **environment):
        for rank in range(size):
            self.one_apart(rank, size, script, *arguments, **environment)
        return self

    def launched(self, size, script, *arguments, flags=(), **environment):
        self.start(*LAUNCH, "--nproc_per_node", size, *flags, RANKS / script, *arguments, **environment)
        return self

    def by_mpiexec(self, size, script, *arguments, **environment):
        mpiexec = Path(sys.executable).with_name("mpiexec")
        self.start(mpiexec, "-n", size, sys.executable, RANKS / script, *arguments, **environment)
        return self

    def by_slurm(self, size, script, *arguments, **environment):
        """With the variables that a plain srun sets."""
        shared = {"SLURM_STEP_NUM_TASKS": size, "SLURM_STEP_NUM_NODES": 1, "SLURM_JOB_ID": 7, "MASTER_PORT": self.port}
        for rank in range(size):
            self.start(sys.executable, RANKS / script, *arguments, SLURM_PROCID=rank, **shared | environment)
        return self

    def spawned(self, size, script, *arguments, **environment):
        self.start(sys.executable, RANKS / "spawner.py", size, script, *arguments, **environment)
        return self

    def pids(self):
        return [int(path.suffix[1:]) for path in self.folder.rglob("pid.*")]

    def statuses(self):
        found = [process.wait(PATIENCE) for process in self.processes]
        until(lambda: not any(map(is_running, self.pids())))
        return found

    def outputs(self):
        return [path.read_text() for path in sorted(self.folder.glob("output.*"))]

    def logs(self):
        return [path.read_text() for path in sorted(self.folder.glob("log*/workerlog.*"))]

    def succeeds(self):
        assert self.statuses() == [0] * len(self.processes), "\n".join(self.outputs() + self.logs())
        return self

    def close(self):
        for process in self.processes:
            process.kill()
            process.wait()
        for pid in filter(is_running, self.pids()):
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
