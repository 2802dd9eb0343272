"""The parts behind `paddle.distributed.fleet`."""
