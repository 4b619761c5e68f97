"""A proxy that holds the functions' requests for runs until every function has made its own.

On AWS each function has a CPU to itself. Here they share one core, which would then be the limit
instead of Airflow. Behind the gate they do their own work before the clock starts.
"""

import threading
import time

import urllib3

from fakes.server import Request, Response

_SECONDS_THAT_A_FUNCTION_WAITS = 15


class Gate:
    def __init__(self, airflow_url: str, connections: int) -> None:
        self.opened_at = 0.0
        retries = urllib3.Retry(1, allowed_methods=None)  # Airflow closes an idle connection.
        self._pool = urllib3.connection_from_url(airflow_url, maxsize=connections, retries=retries)
        self._barrier: threading.Barrier | None = None

    def close_until(self, requests: int) -> None:
        self._barrier = threading.Barrier(requests, self._open, _SECONDS_THAT_A_FUNCTION_WAITS)

    def answer(self, request: Request) -> Response:
        if (barrier := self._barrier) and request.method == "POST" and "dagRuns" in request.path:
            barrier.wait()
        reply = self._pool.urlopen(request.method, request.target, request.body, request.headers)
        return Response(reply.status, reply.data)

    def _open(self) -> None:
        self._barrier, self.opened_at = None, time.time()
