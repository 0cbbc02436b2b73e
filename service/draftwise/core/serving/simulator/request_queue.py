"""A scheduler's waiting queue. Requests are generated lazily, so a long queue costs nothing."""

from collections import deque
from collections.abc import Iterator

from draftwise.core.serving.simulator.decoding import SimulatedRequest


class RequestQueue:
    def __init__(
        self, requests: Iterator[SimulatedRequest], clients: int | None, measured_stop: int
    ) -> None:
        """With `clients`, the loop is closed: a request arrives when a client becomes free.

        Requests from the index `measured_stop` on never precede a requeued one, so that the run of
        an overloaded replica ends.
        """
        self._source, self._measured_stop = requests, measured_stop
        self._waiting: deque[SimulatedRequest] = deque()
        self._requeued: deque[tuple[float, SimulatedRequest]] = deque()
        self._free_since_s = None if clients is None else deque([0.0] * clients)

    def peek(self) -> SimulatedRequest | None:
        """Return the next request to serve, whose arrival may be in the future."""
        if not self._waiting:
            self._generate_request()
        request = self._waiting[0] if self._waiting else None
        if not self._requeued:
            return request
        requeued_s, requeued = self._requeued[0]
        if request and request.arrival_s <= requeued_s and request.index < self._measured_stop:
            return request
        return requeued

    def pop(self) -> SimulatedRequest:
        if self._requeued and self.peek() is self._requeued[0][1]:
            return self._requeued.popleft()[1]
        return self._waiting.popleft()

    def push_front(self, request: SimulatedRequest) -> None:
        self._waiting.appendleft(request)

    def push_back(self, request: SimulatedRequest, now_s: float) -> None:
        """Queue `request` behind those that have arrived by `now_s`."""
        self._requeued.append((now_s, request))

    def release_client(self, now_s: float) -> None:
        if self._free_since_s is not None:
            self._free_since_s.append(now_s)

    def _generate_request(self) -> None:
        if self._free_since_s is not None and not self._free_since_s:
            return
        if request := next(self._source, None):
            if self._free_since_s:
                request.arrival_s = self._free_since_s.popleft()
            self._waiting.append(request)
