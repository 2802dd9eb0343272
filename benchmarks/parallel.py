"""Compares two ranks with one, each on a core of its own, for Sampan and for its peers on gloo.

On an idle Linux machine:  python benchmarks/parallel.py [--paddle PYTHON] [--torch PYTHON]
"""

import argparse
import json
import math
import os
import socket
import statistics
import subprocess
import sys
from pathlib import Path

from racing import SAMPAN, add_peers

RANK = Path(__file__).with_name("parallel_rank.py")
CORES = sorted(os.sched_getaffinity(0))[:2]


def start(command, core, rank, size, port, settings):
    endpoints = [f"127.0.0.1:{port + each}" for each in range(size)]
    variables = {
        "RANK": rank, "WORLD_SIZE": size, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "OMP_NUM_THREADS": 1,
        "PADDLE_TRAINER_ID": rank, "PADDLE_TRAINERS_NUM": size, "PADDLE_CURRENT_ENDPOINT": endpoints[rank],
        "PADDLE_TRAINER_ENDPOINTS": ",".join(endpoints), "PADDLE_DISTRI_BACKEND": "gloo", "GLOO_SOCKET_IFNAME": "lo",
    }  # fmt: skip
    environment = os.environ | {name: str(value) for name, value in variables.items()} | settings
    pinned = ["taskset", "-c", str(core), *map(str, command)]
    return subprocess.Popen(pinned, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def run(command, size, cores, settings):
    """The results of a job of `size` ranks or, with more cores than ranks, of as many lone processes at once."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    processes = [start(command, core, at % size, size, port, settings) for at, core in enumerate(cores)]
    results = []
    for process in processes:
        output, complaints = process.communicate()
        if process.returncode:
            sys.exit(complaints)
        results.append(json.loads(next(line for line in output.splitlines() if line.startswith("{"))))
    return {key: max(result[key] for result in results) for key in results[0]}


def modelled(ranks, step, size, latency, bandwidth):
    """The share of perfect scaling, for an all-reduce by recursive halving and doubling that hides behind nothing."""
    messages = math.ceil(size / (25 << 20)) + 2
    return step / (step + messages * 3 * math.log2(ranks) * latency + 2 * size * (1 - 1 / ranks) / bandwidth)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add_peers(parser, "paddle", "torch")
    parser.add_argument("--seconds", type=float, default=3)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    sampan = [*SAMPAN, RANK, "paddle"]
    contenders = {"Sampan": (sampan, {})}
    contenders |= {"Paddle": ([options.paddle, RANK, "paddle"], {"FLAGS_use_mkldnn": "1"})} if options.paddle else {}
    contenders |= {"PyTorch": ([options.torch, RANK, "torch"], {})} if options.torch else {}
    ways = {"one rank": (1, CORES[:1]), "two ranks": (2, CORES), "two that never talk": (1, CORES)}

    alone = {}
    for workload in ("resnet18", "gpt"):
        found = {(name, way): [] for name in contenders for way in ways if name == "Sampan" or "never" not in way}
        for _ in range(options.rounds):
            for name, way in found:
                command, settings = contenders[name]
                found[name, way].append(run([*command, workload, options.seconds], *ways[way], settings))
        steps = {key: statistics.median(result["step"] for result in results) for key, results in found.items()}
        alone[workload] = steps["Sampan", "one rank"], found["Sampan", "one rank"][0]["bytes"]
        for (name, way), step in steps.items():
            share = steps[name, "one rank"] / step
            print(f"{workload:9}{name:8}{way:21}{step * 1e3:8.0f} ms a step {share:5.0%} of perfect", flush=True)

    # Ranks on one host use TCP, as between hosts, when MPICH is told that none are neighbours.
    for path, settings in (("shared memory", {}), ("TCP", {"MPIR_CVAR_NOLOCAL": "1", "UCX_TLS": "self,tcp"})):
        times = run([*sampan, "network", 1], 2, CORES, settings)
        latency, bandwidth = times["64 B"] / 2, (16 << 20) / times["16 MiB"]  # a checked call is two messages
        print(f"{path}: {latency * 1e6:.0f} us a message, {bandwidth / 1e9:.2f} GB/s")
        for workload, facts in alone.items():
            shares = [f"{ranks}: {modelled(ranks, *facts, latency, bandwidth):.0%}" for ranks in (2, 8, 32, 256)]
            print(f"  model for {workload} ({facts[1] / 1e6:.0f} MB) by ranks:", ", ".join(shares))


if __name__ == "__main__":
    main()
