"""The Lambda entry point. Each name in `wiring.FUNCTIONS` is an attribute: that function's handler."""

import gc
from collections.abc import Callable
from typing import Any


def __getattr__(name: str) -> Callable[[dict[str, Any], Any], dict[str, Any]]:
    """Import and return the handler of the function `name`. Lambda calls this once, on a cold start."""
    # Objects that imports create live as long as the process, so garbage collection need not scan them.
    gc.disable()
    try:
        from memory_promotion.handlers.invocations import create_lambda_handler

        handler = create_lambda_handler(name)
        gc.freeze()
        return handler
    finally:
        gc.enable()
