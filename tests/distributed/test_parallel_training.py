import pytest


@pytest.mark.parametrize(
    ("size", "scenarios"),
    [(2, "eagerly in_a_program"), (3, ""), (4, "tied_tables sharded synchronized_batch_norm in_a_program")],
)
def test_ranks_train_as_one_process_does(job, size, scenarios):
    assert job.apart(size, "training.py", *scenarios.split()).succeeds().outputs() == [""] * size


def test_compiled_steps_on_generated_kernels(job):
    job.apart(
        2, "training.py", "compiled", "compiled_guards", "compiled_halves", "synchronized_batch_norm", SAMPAN_KERNELS=""
    ).succeeds()


@pytest.mark.parametrize("size", [2, 3])
def test_collectives(job, size):
    job.apart(size, "collectives.py").succeeds()


def test_a_restarted_job_ends_with_the_same_bits(job):
    job.launched(2, "resumable.py", "steady.pdparams", flags=["--log_dir", "log1"])
    job.launched(2, "resumable.py", "broken.pdparams", 4, flags=["--log_dir", "log2", "--max_restart", 1]).succeeds()
    endings = [log.split()[-4:] for log in job.logs()]
    assert [ending[1] for ending in endings] == ["0", "0", "3", "3"]
    assert len({ending[3] for ending in endings}) == 1
    assert "rank 1 was killed by SIGKILL" in job.outputs()[1]


def test_a_fluid_model_whose_ranks_take_different_branches(job):
    assert job.apart(2, "fluid_branches.py").succeeds().outputs() == ["", ""]
