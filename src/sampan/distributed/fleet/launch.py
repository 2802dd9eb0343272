"""`python -m paddle.distributed.fleet.launch`, an older name of the launcher."""

from sampan.distributed.launch.main import launch

__all__ = ["launch"]

if __name__ == "__main__":
    launch()
