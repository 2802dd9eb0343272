"""In each of these, every rank must end with a failure that names the rank and the cause, and leave no process."""

import re
import signal
import sys

import pytest

from distributed.jobs import PATIENCE, RANKS, Job, until

CAUSES = {
    "raises": "rank 1 raised KeyError: 'no such sample'",
    "raises_last": "rank 1 raised OSError: disk full",
    "exits": "rank 1 exited early, while rank . waits in the gradient exchange",
    "out_of_data": "rank 1 exited early, while rank . waits in the gradient exchange.*run out of data",
    "polls_in_vain": "rank 1 exited early, while rank 0 waits in recv",
    "catches": r"backward\(\) raised an error on rank 1",
    "skips": r"rank 1 skipped a backward\(\)",
    "skips_last": r"wait for each other: (?=.*rank . waits in the gradient exchange)(?=.*rank 1 waits in barrier)",
    "other_call": r"ranks 0, 2 called all_reduce\(float32\[2\], op=SUM\), but rank 1 called barrier\(\)",
    "other_shape": r"ranks 0, 2 called all_reduce\(float32\[2\], op=SUM\), but rank 1 called all_reduce\(float32\[3\]",
    "other_message": r"rank 1 sends float32\[2\], but rank 0 expects int64\[2\]",
    "both_send": r"rank 0 waits in send\(float32\[\], dst=1\), but rank 1 waits in send",
    "other_model": r"rank 1 has a different model: it has weight as float32\[3, 5\], where rank 0 has weight as",
}


def assert_all_say(texts, pattern, count):
    assert len(texts) == count
    for text in texts:
        assert re.search(pattern, text), text


@pytest.fixture(scope="module")
def series(tmp_path_factory):
    made = Job(tmp_path_factory.mktemp("series"))
    made.start(sys.executable, RANKS / "series.py", *CAUSES, OMP_NUM_THREADS=1)
    yield made.folder
    made.close()


@pytest.mark.parametrize("fault", CAUSES)
def test_ranks_that_were_started_apart(series, fault):
    statuses = series / fault / "statuses"
    assert until(lambda: statuses.exists() and statuses.read_text()) == "[1, 1, 1]"
    assert_all_say([path.read_text() for path in (series / fault).glob("output.*")], CAUSES[fault], 3)


@pytest.mark.parametrize(("culprit", "fault"), [(0, "killed"), (1, "forks_and_is_killed")])
def test_a_killed_rank(job, culprit, fault):
    statuses = job.apart(2, "faults.py", fault, CULPRIT=culprit).statuses()
    (job.folder / "over").touch()
    assert statuses[culprit] == -signal.SIGKILL and statuses[1 - culprit] != 0
    assert f"rank {culprit} died" in job.outputs()[1 - culprit]


@pytest.mark.parametrize(("starter", "fault"), [("launched", "exits"), ("spawned", "raises"), ("by_mpiexec", "exits")])
def test_other_ways_to_start(job, starter, fault):
    assert getattr(job, starter)(2, "faults.py", fault).statuses() != [0]
    assert_all_say(job.outputs() + job.logs(), CAUSES[fault], 3 if starter == "launched" else 1)


@pytest.mark.parametrize(
    ("starter", "fault", "cause"),
    [
        ("spawned", "killed", "rank 1 was killed by SIGKILL"),
        ("launched", "leaves_first", "rank 1 exited early, without calling init_parallel"),
    ],
)
def test_what_only_a_launcher_sees(job, starter, fault, cause):
    assert getattr(job, starter)(2, "faults.py", fault).statuses() == [1]
    assert cause in job.outputs()[0]


def test_a_stalled_rank_is_named_at_the_timeout(job):
    assert job.launched(2, "faults.py", "stalls").statuses() == [1]
    assert_all_say(job.logs(), "rank 1 stalled: rank 0 waits in barrier", 2)


def test_a_stall_of_the_rank_that_coordinates(job):
    frozen, waiting = job.apart(2, "faults.py", "stops", CULPRIT=0).processes
    assert waiting.wait(PATIENCE) == 1
    assert "rank 0 stalled: rank 1 waits in barrier" in job.outputs()[1]
    frozen.send_signal(signal.SIGCONT)
    assert job.statuses() == [1, 1]


def test_a_killed_rank_is_named_under_mpiexec(job):
    assert job.by_mpiexec(2, "faults.py", "killed").statuses() != [0]
    assert "rank 1 died" in job.outputs()[0]


@pytest.mark.parametrize(
    ("present", "cause"), [(0, "rank 1 did not call init_parallel_env"), (1, "rank 0 did not answer")]
)
def test_a_rank_that_never_arrives_is_named(job, present, cause):
    job.one_apart(present, 2, "faults.py", "none", PADDLE_PG_TIMEOUT=300)
    assert job.statuses() == [1]
    assert cause in job.outputs()[0]


def test_a_slow_rank_is_no_fault(job):
    assert job.apart(2, "faults.py", "slow").succeeds().outputs() == ["", ""]


@pytest.mark.parametrize("starter", ["launched", "spawned"])
@pytest.mark.parametrize(("number", "cause"), [(signal.SIGINT, "interrupted"), (signal.SIGKILL, "the launcher died")])
def test_a_signal_to_the_launcher(job, starter, number, cause):
    getattr(job, starter)(2, "faults.py", "endless")
    until(lambda: len(list(job.folder.glob("running.*"))) == 2)
    job.processes[0].send_signal(number)
    assert job.statuses() != [0]
    assert_all_say(job.logs() or job.outputs(), cause, 2 if starter == "launched" else 1)


def test_a_killed_launcher_takes_along_a_rank_that_has_not_joined(job):
    job.launched(2, "faults.py", "never_arrives")
    until(lambda: len(job.pids()) == 2)
    job.processes[0].kill()
    assert job.statuses() == [-signal.SIGKILL]
    assert "the launcher was killed" in job.outputs()[0]


def test_a_failure_on_one_node_ends_the_other(job):
    for node in range(2):
        flags = ["--nnodes", 2, "--master", f"127.0.0.1:{job.port}", "--rank", node, "--log_dir", f"log{node}"]
        job.launched(1, "faults.py", "raises", flags=flags)
    assert job.statuses() == [1, 1]
    assert_all_say(job.outputs() + job.logs(), CAUSES["raises"], 4)
