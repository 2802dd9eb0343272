"""Groups and collectives. `paddle.distributed` gathers their names."""
