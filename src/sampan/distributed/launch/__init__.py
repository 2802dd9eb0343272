"""`python -m paddle.distributed.launch`: starts a host's share of a job, and sees it to its end."""

__all__: list[str] = []
