"""Fits Python's garbage collector to a process that serves for a long time."""

import asyncio
import gc
from collections.abc import Iterator
from contextlib import contextmanager

# New objects between two collections. With Python's 700, nearly every turn would pay for several.
_YOUNG_OBJECTS = 10_000
# By then the model's client has been loaded in the background.
_SETTLED_SECONDS = 5


@contextmanager
def starting_up() -> Iterator[None]:
    """What is loaded in this block stays for good, so no collection looks at it, then or later."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.set_threshold(_YOUNG_OBJECTS)
        gc.enable()
        asyncio.get_running_loop().call_later(_SETTLED_SECONDS, gc.freeze)
