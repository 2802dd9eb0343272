"""Every kind of exception leaves a worker as itself. tests/test_dataloader.py has the order of batches and errors."""

import builtins
import dataclasses
import json
import pickle
import subprocess
import threading
import traceback

import numpy as np
import pytest

import sampan as paddle
from sampan.io import DataLoader, IterableDataset
from sampan.io._failure import Failure


@dataclasses.dataclass(frozen=True)
class Frozen(Exception):
    row: int


class Slotted(Exception):
    __slots__ = ("path",)

    def __init__(self, *, path):
        self.path = path

    def __str__(self):
        return self.path


class Unprintable(Exception):
    def __str__(self):
        raise TypeError("no text")


class NeedsArguments(Exception):
    def __new__(cls, path, line):
        return super().__new__(cls)

    def __init__(self, path, line):
        super().__init__(f"{path}:{line}")


class Missing(FileNotFoundError):
    def __init__(self, path):
        super().__init__(2, "No such sample", path)


class Locked(Exception):
    def __init__(self):
        self.lock = threading.Lock()

    def __str__(self):
        return f"locked: {self.lock.locked()}"


class Disguised(Exception):
    def __reduce__(self):
        return ValueError, self.args


def undecodable():
    class Local(UnicodeDecodeError):
        pass

    return Local("utf-8", b"\xff", 0, 1, "invalid start byte")


def plain_builtins():
    for kind in dict.fromkeys(vars(builtins)[name] for name in dir(builtins) if name.endswith(("Error", "Exit"))):
        if not kind.__name__.startswith("Unicode"):
            yield kind("row 5")


ERRORS = [
    *plain_builtins(), Frozen(5), Slotted(path="5.jpg"), NeedsArguments("labels.txt", 5), Missing("5.jpg"), Locked(),
    Disguised("row 5"), undecodable(), json.JSONDecodeError("bad", "{", 1), subprocess.CalledProcessError(1, "ffmpeg"),
    SyntaxError("bad", ("a.py", 1, 2, "x y")), ImportError("no", name="cv2"), KeyError(threading.Lock()),
    np.exceptions.AxisError(3, 2), ValueError("\udcff"),
]  # fmt: skip
if hasattr(builtins, "ExceptionGroup"):
    ERRORS.append(builtins.ExceptionGroup("rows", [Locked(), KeyError(5)]))


def carried(error):
    return pickle.loads(pickle.dumps(Failure(error, 0))).rebuild()


@pytest.mark.parametrize("error", ERRORS, ids=lambda error: type(error).__name__)
def test_an_exception_keeps_its_type_and_its_words(error):
    arrived = carried(error)
    assert isinstance(arrived, type(error))
    assert type(arrived).__name__ == type(error).__name__
    assert str(arrived) == str(error)
    assert "in DataLoader worker 0" in str(arrived.__cause__)
    for field in ("errno", "filename", "path", "row", "returncode", "lineno", "name", "reason"):
        assert getattr(arrived, field, None) == getattr(error, field, None)


def test_an_exception_that_cannot_be_printed_still_arrives():
    assert type(carried(Unprintable())) is Unprintable


class Stream(IterableDataset):
    def __init__(self, action):
        self.action = action

    def __iter__(self):
        yield np.zeros(1)
        yield self.action()


def chained():
    try:
        {}["label"]
    except KeyError as error:
        raise Missing("5.jpg") from error


@pytest.mark.parametrize(
    ("action", "kind", "words"),
    [(chained, Missing, "KeyError: 'label'"), (lambda: paddle.ones([2]) @ paddle.ones([3]), ValueError, "matmul")],
)
def test_an_error_in_a_stream_comes_with_its_cause(action, kind, words):
    batches = iter(DataLoader(Stream(action), num_workers=1))
    assert next(batches).tolist() == [[0]]
    with pytest.raises(kind) as caught:
        next(batches)
    assert words in "".join(traceback.format_exception(caught.value))


def test_an_error_in_collate_fn_leaves_persistent_workers_fit_for_another_epoch():
    def collate(samples):
        return np.array([1 / sample for sample in samples])

    order = [[1], [0], [2]]
    loader = DataLoader([0, 1, 2], batch_sampler=order, collate_fn=collate, num_workers=2, persistent_workers=True)
    with pytest.raises(ZeroDivisionError):
        list(loader)
    order.remove([0])
    assert [batch.tolist() for batch in loader] == [[1], [0.5]]
