"""Functions that make readers from readers. An error in a thread or a process is raised where the samples are read."""

import collections
import concurrent.futures
import itertools
import json
import multiprocessing
import multiprocessing.connection
import queue
import random
import threading
import traceback
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import Any

from sampan._checks import Arguments
from sampan.reader._batch import check_readers

__all__: list[str] = []

_Source = Callable[[], Iterable[Any]]
_Reader = Callable[[], Iterator[Any]]
_END = object()


class ComposeNotAligned(ValueError):
    """One of the readers given to `compose` ended before the others."""


def cache(reader: _Source) -> _Reader:
    """Reads every sample now, and returns a reader of the copy in memory."""
    check_readers("cache", reader)
    return tuple(reader()).__iter__


def map_readers(func: Callable[..., Any], *readers: _Source) -> _Reader:
    """Returns a reader of `func` applied to one sample from each reader."""
    check_readers("map_readers", *readers)
    return lambda: map(func, *(reader() for reader in readers))


def shuffle(reader: _Source, buf_size: int) -> _Reader:
    """Shuffles each run of `buf_size` samples, with Python's `random`."""
    check_readers("shuffle", reader)

    def shuffled() -> Iterator[Any]:
        samples = iter(reader())
        while run := list(itertools.islice(samples, max(int(buf_size), 1))):
            random.shuffle(run)
            yield from run

    return shuffled


def chain(*readers: _Source) -> _Reader:
    """Returns a reader of each reader's samples in turn."""
    check_readers("chain", *readers)
    return lambda: itertools.chain(*(reader() for reader in readers))


def compose(*readers: _Source, **kwargs: bool) -> _Reader:
    """Joins one sample from each reader into a flat tuple. With `check_alignment=False`, the shortest sets the end."""
    check_readers("compose", *readers)
    aligned = kwargs.get("check_alignment", True)

    def composed() -> Iterator[Any]:
        for parts in itertools.zip_longest(*(reader() for reader in readers), fillvalue=_END):
            ended = [index for index, part in enumerate(parts) if part is _END]
            if ended and aligned:
                raise ComposeNotAligned(f"compose: reader {ended[0]} ended first. Pass check_alignment=False to stop.")
            if ended:
                return
            yield tuple(item for part in parts for item in (part if isinstance(part, tuple) else (part,)))

    return composed


def firstn(reader: _Source, n: int) -> _Reader:
    """Returns a reader of the first `n` samples."""
    check_readers("firstn", reader)
    return lambda: itertools.islice(reader(), None if n < 0 else n)


def buffered(reader: _Source, size: int) -> _Reader:
    """Reads up to `size` samples ahead, on a thread."""
    check_readers("buffered", reader)
    Arguments("buffered").number("size", size)  # or the thread would die of it, and the reader wait for ever

    def ahead() -> Iterator[Any]:
        ready: queue.Queue[tuple[Any, BaseException | None]] = queue.Queue(size)
        abandoned = threading.Event()

        def fill() -> None:
            try:
                for sample in itertools.chain(reader(), [_END]):
                    ready.put((sample, None))
                    if abandoned.is_set():
                        return
            except BaseException as error:
                ready.put((_END, error))

        threading.Thread(target=fill, daemon=True).start()
        try:
            while (entry := ready.get())[0] is not _END:
                yield entry[0]
            if entry[1] is not None:
                raise entry[1]
        finally:
            abandoned.set()
            while not ready.empty():  # so that a blocked thread wakes and ends
                ready.get()

    return ahead


def xmap_readers(
    mapper: Callable[[Any], Any], reader: _Source, process_num: int, buffer_size: int, order: bool = False
) -> _Reader:
    """Applies `mapper` on `process_num` threads. Samples always keep their order, which `order=False` allows too."""
    check_readers("xmap_readers", reader)

    def mapped() -> Iterator[Any]:
        pool = concurrent.futures.ThreadPoolExecutor(process_num)
        pending: collections.deque[concurrent.futures.Future[Any]] = collections.deque()
        try:
            for sample in reader():
                pending.append(pool.submit(mapper, sample))
                while pending and (pending[0].done() or len(pending) > max(buffer_size, process_num)):
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    return mapped


def multiprocess_reader(readers: Sequence[_Source], use_pipe: bool = True, queue_size: int = 1000) -> _Reader:
    """Runs each reader in a forked process, and takes a sample from each in turn.

    With `use_pipe`, samples travel as JSON, so tuples arrive as lists. Otherwise they are pickled.
    """
    if not isinstance(readers, list | tuple) or not readers:
        raise AssertionError(f"multiprocess_reader: readers must be a list or tuple of readers, but it is {readers!r}.")
    if "fork" not in multiprocessing.get_all_start_methods():
        raise NotImplementedError("multiprocess_reader needs fork, which this system lacks. Use paddle.io.DataLoader.")

    def merged() -> Generator[Any, None, None]:
        context, workers = multiprocessing.get_context("fork"), []
        try:
            for reader in readers:
                incoming, outgoing = context.Pipe(duplex=False)
                process = context.Process(target=_send, args=(reader, outgoing, use_pipe, queue_size), daemon=True)
                process.start()
                outgoing.close()
                workers.append((process, incoming))
            turns = collections.deque(enumerate(workers))
            while turns:
                index, (process, incoming) = turns[0]
                try:
                    kind, payload = incoming.recv()
                except EOFError:
                    process.join()
                    kind, payload = "error", f"Its process ended with exit code {process.exitcode}."
                if kind == "error":
                    raise ValueError(f"multiprocess_reader: reader {index} failed.\n{payload}")
                if kind == "end":
                    turns.popleft()
                else:
                    turns.rotate(-1)
                    yield json.loads(payload) if use_pipe else payload
        finally:
            for process, incoming in workers:
                process.kill()
                process.join()
                incoming.close()

    return merged


def _send(reader: _Source, outgoing: multiprocessing.connection.Connection, as_json: bool, ahead: int) -> None:
    try:
        for sample in buffered(reader, ahead)():
            if sample is None:
                raise ValueError("A sample is None.")
            outgoing.send(("sample", json.dumps(sample) if as_json else sample))
        outgoing.send(("end", None))
    except Exception:
        outgoing.send(("error", traceback.format_exc()))
