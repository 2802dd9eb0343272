"""Runs another of these scripts with this rank's GPU as the current device: on_gpu.py simulated|real SCRIPT ..."""

import contextlib
import os
import runpy
import sys
from pathlib import Path

import sampan as paddle

machine = contextlib.ExitStack()  # never closed, since a rank leaves its job at exit
if sys.argv[1] == "simulated":
    sys.path.append(str(Path(__file__).parents[2]))
    from cuda.simulation import simulated

    os.environ["TMPDIR"] = os.getcwd()
    machine.enter_context(simulated(gpus=4))
paddle.set_flags({"FLAGS_cudnn_allow_tf32": False})
paddle.set_device("gpu")
sys.argv = sys.argv[2:]
runpy.run_path(str(Path(__file__).with_name(sys.argv[0])), run_name="__main__")
