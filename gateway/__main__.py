"""Where the `sayso` command starts."""

import atexit
import gc


def start() -> None:
    # Looking for garbage among modules, as they load and again at the end, is a fifth of a short command's time.
    gc.disable()
    from gateway.cli import main

    gc.freeze()
    gc.enable()
    atexit.register(gc.freeze)
    main()


if __name__ == "__main__":
    start()
