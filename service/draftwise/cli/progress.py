"""Show the progress of a long job on one line of stderr."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def show_progress(title: str) -> Iterator[Callable[[int, int], None]]:
    """Yield a callback that takes `done` and `total`. It prints only if stderr is a TTY."""
    is_terminal, last_text = sys.stderr.isatty(), ""

    def update_line(text: str) -> None:
        nonlocal last_text
        if is_terminal and text != last_text:
            print(f"\r{text.ljust(len(last_text))}\r", end="", file=sys.stderr, flush=True)
            last_text = text

    update_line(f"{title}...")
    try:
        yield lambda done, total: update_line(f"{title}: {100 * done // total}%")
    finally:
        update_line("")
