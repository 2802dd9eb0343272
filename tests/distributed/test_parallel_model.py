def test_ranks_count_each_sample_once_and_only_the_first_prints(job):
    first, second = job.apart(2, "high_level.py").succeeds().outputs()
    assert "Eval samples: 11" in first
    assert not second
