"""The logger whose level `fleet.init` sets."""

import logging

__all__ = ["logger"]

logger = logging.getLogger("sampan.fleet")
