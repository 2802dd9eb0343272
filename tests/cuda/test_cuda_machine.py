"""The simulated machine keeps the order that a real one would."""

import pytest

from cuda.machine import Busy, Machine, Queue


def test_a_stream_is_not_overtaken_while_its_work_waits():
    machine, other, order = Machine(), Queue(0), []
    machine.queues[2], stream = other, machine.queue(0)

    def collective():
        """While it waits for a peer, it tries to run whatever else has become possible."""
        assert stream.finished == 0
        for queue in (stream, other):
            with pytest.raises(Busy):
                queue.run()
        order.append("collective")

    machine.enqueue(0, collective)
    machine.enqueue(0, lambda: order.append("later"))
    machine.enqueue(2, lambda: order.append("beside"))
    machine.enqueue(2, lambda: stream.run(1))  # as for an event
    machine.enqueue(2, lambda: order.append("reader"))
    stream.run()
    other.run()
    assert order == ["beside", "collective", "later", "reader"]
    assert (stream.finished, other.finished) == (2, 3)
