"""Prints progress and divides the remaining time among the remaining kernels."""

import sys
import time

TERMINAL_INTERVAL_S, LOG_INTERVAL_S = 0.5, 15.0
REPLAY_SHARE = 0.7  # The remainder is for input allocation and graph capture.


def print_status(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


class Progress:
    def __init__(self, total: int, duration_s: float) -> None:
        self._total, self._duration_s = total, duration_s
        self._completed_count = 0
        self._started_s = self._last_printed_s = time.monotonic()

    def get_replay_budget_s(self) -> float:
        """Return the replay time for the next kernel.

        A run that is behind schedule uses fewer replays and skips no kernel.
        """
        remaining_s = max(self._duration_s - (time.monotonic() - self._started_s), 0)
        return REPLAY_SHARE * remaining_s / (self._total - self._completed_count)

    def advance(self, count: int = 1) -> None:
        """Mark `count` kernels as completed, and print progress at a limited rate."""
        self._completed_count += count
        now_s, is_terminal, is_last = (
            time.monotonic(),
            sys.stderr.isatty(),
            self._completed_count == self._total,
        )
        if is_last or now_s - self._last_printed_s >= (
            TERMINAL_INTERVAL_S if is_terminal else LOG_INTERVAL_S
        ):
            self._last_printed_s = now_s
            elapsed_s = now_s - self._started_s
            line = f"{self._completed_count:,} of {self._total:,} kernels in {elapsed_s:.0f} s"
            print(
                line, end="\r" if is_terminal and not is_last else "\n", file=sys.stderr, flush=True
            )
