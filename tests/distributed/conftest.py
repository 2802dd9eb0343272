import pytest

from distributed.jobs import Job


@pytest.fixture
def job(tmp_path):
    made = Job(tmp_path)
    yield made
    made.close()
