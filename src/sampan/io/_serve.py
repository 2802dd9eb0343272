"""The life of a worker process."""

from __future__ import annotations

import enum
import os
import queue
import random
import signal
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

import sampan
from sampan._engine.core import devices
from sampan._engine.runtime import pool as thread_pool
from sampan.io._channel import Blocks, Channel, Encoded, encode
from sampan.io._failure import Failure
from sampan.io._fetch import EndOfStream, Fetcher
from sampan.io.dataloader import worker

GRACE_SECONDS = 0.5  # for a worker to finish what it is doing and flush its files


class Signal(enum.Enum):
    NEW_EPOCH = enum.auto()  # to a worker; the one request that gets no answer
    END_OF_STREAM = enum.auto()  # from a worker
    STOP = enum.auto()  # within a worker


def serve(
    end: socket.socket, fetcher: Fetcher, info: worker.WorkerInfo, init: Callable[[int], None] | None, shared: int
) -> None:
    """Answer each task with a batch or a Failure, in order, until the main process hangs up.

    With `shared` above 0 the batches travel in shared memory, and at most that many are ever owed.
    """
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the training loop's to handle
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # an inherited handler might write a checkpoint from here
    thread_pool.resize(1)  # the workers are the parallelism, and training wants the other cores
    devices.choose(None)  # the main process sends each batch on
    worker._worker_info = info
    _seed(info)

    # With a thread for each direction neither process can block the other, whatever the size of a message.
    end.setblocking(True)
    tasks: queue.SimpleQueue[Any] = queue.SimpleQueue()
    answers: queue.SimpleQueue[Encoded] = queue.SimpleQueue()
    hung_up = threading.Event()
    threading.Thread(target=_listen, args=(Channel(end), tasks, hung_up), daemon=True).start()
    threading.Thread(target=_reply, args=(Channel(end), answers), daemon=True).start()

    init_failure, blocks = None, Blocks(shared)
    try:
        if init is not None:
            init(info.id)
    except BaseException as error:
        init_failure = encode(Failure(error, info.id))
    while (task := tasks.get()) is not Signal.STOP and not hung_up.is_set():
        if task is Signal.NEW_EPOCH:
            fetcher.restart()
        else:
            answers.put(init_failure or _answer(fetcher, task, info.id, blocks))


def _seed(info: worker.WorkerInfo) -> None:
    random.seed(info.seed + info.id)
    sampan.seed(info.seed + info.id)
    high, low = divmod(info.seed, 1 << 32)
    np.random.seed(np.random.SeedSequence([info.id, low, high, 0]).generate_state(4))


def _answer(fetcher: Fetcher, task: Any, worker_id: int, blocks: Blocks) -> Encoded:
    try:
        return encode(fetcher.fetch(task), blocks)
    except EndOfStream:
        return encode(Signal.END_OF_STREAM)
    except BaseException as error:  # sys.exit() in a dataset ends the program, as it does with no workers
        return encode(Failure(error, worker_id))


def _listen(channel: Channel, tasks: queue.SimpleQueue[Any], hung_up: threading.Event) -> None:
    try:
        with suppress(EOFError):
            while True:
                tasks.put(channel.receive())
    finally:
        hung_up.set()
        tasks.put(Signal.STOP)
        # If the main process was killed and the dataset is stuck, nobody else will end this one.
        time.sleep(2 * GRACE_SECONDS)
        os._exit(1)


def _reply(channel: Channel, answers: queue.SimpleQueue[Encoded]) -> None:
    with suppress(EOFError):
        while True:
            channel.send(answers.get())
