"""Run an unzipped bundle as Lambda does: under awslambdaric, with only boto3 beside it.

The protocol: https://docs.aws.amazon.com/lambda/latest/dg/runtimes-api.html
"""

import json
import queue
import signal
import threading
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from rig.errors import RigError
from rig.isolation import REGION, SAFE_VARIABLES, journal_variables
from rig.processes import Service, scratch_folder
from rig.tools import tool_environment
from rig.waiting import LOOPBACK

_NAME = "local"
_ARN = f"arn:aws:lambda:{REGION}:000000000000:function:{_NAME}"
_START_SECONDS = 60
_POLL_SECONDS = 0.05


class FunctionError(RigError):
    """The function raised, timed out or died. `error_type` says which."""

    def __init__(self, error_type: str, detail: str) -> None:
        super().__init__(f"{error_type}: {detail}")
        self.error_type = error_type


class _RuntimeApi(ThreadingHTTPServer):
    """Serves one runtime process, so that a killed one can never take its successor's event."""

    def __init__(self, timeout_seconds: float) -> None:
        super().__init__((LOOPBACK, 0), _RuntimeRequest)
        self.timeout_seconds = timeout_seconds
        self.deadline: float | None = None  # Set when the runtime takes an event.
        self.events: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self.results: queue.SimpleQueue[tuple[str, bytes]] = queue.SimpleQueue()
        threading.Thread(target=self.serve_forever, args=[_POLL_SECONDS], daemon=True).start()

    def close(self) -> None:
        self.events.put(None)
        self.shutdown()
        self.server_close()


class _RuntimeRequest(BaseHTTPRequestHandler):
    server: _RuntimeApi
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(ConnectionError):  # The runtime was killed.
            super().handle()

    def do_GET(self) -> None:
        if not self.path.endswith("/runtime/invocation/next"):
            self._answer(HTTPStatus.NOT_FOUND)
        elif (event := self.server.events.get()) is None:
            self.close_connection = True
        else:
            self.server.deadline = deadline = time.time() + self.server.timeout_seconds
            headers = {
                "Content-Type": "application/json",
                "Lambda-Runtime-Aws-Request-Id": str(uuid.uuid4()),
                "Lambda-Runtime-Deadline-Ms": str(int(deadline * 1000)),
                "Lambda-Runtime-Invoked-Function-Arn": _ARN,
            }
            self._answer(HTTPStatus.OK, event, headers)

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        outcome = self.path.rpartition("/")[2]
        if outcome in {"response", "error"}:
            self.server.results.put((outcome, body))
            self._answer(HTTPStatus.ACCEPTED)
        else:
            self._answer(HTTPStatus.NOT_FOUND)

    def log_message(self, *_: object, **__: object) -> None:
        pass

    def _answer(
        self, status: HTTPStatus, body: bytes = b"", headers: Mapping[str, str] | None = None
    ) -> None:
        self.send_response_only(status)
        for name, value in {"Content-Length": str(len(body)), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


class Function:
    """One execution environment. After a kill or a timeout, the next invocation starts cold."""

    def __init__(self, runtime: Service, timeout_seconds: float) -> None:
        self._runtime = runtime
        self._environment = runtime.env
        self._timeout_seconds = timeout_seconds
        self._api: _RuntimeApi | None = None
        self._one_invocation = threading.Lock()
        self._lifecycle = threading.RLock()

    @property
    def pid(self) -> int | None:
        return self._runtime.pid

    def invoke(self, event: object) -> Any:  # noqa: ANN401 - whatever JSON the handler returns.
        """An event of bytes is taken to be JSON already."""
        with self._one_invocation:
            api = self._started_api()
            api.deadline = None
            api.events.put(event if isinstance(event, bytes) else json.dumps(event).encode())
            outcome, body = self._await_result(api)
        if outcome == "error":
            error = json.loads(body)
            raise FunctionError(error.get("errorType", "Unknown"), json.dumps(error, indent=2))
        return json.loads(body)

    def output(self) -> str:
        """All that the function has written, across restarts."""
        return self._runtime.output()

    def start(self) -> None:
        """Begin a cold start now, rather than at the next invocation."""
        self._started_api()

    def kill(self) -> None:
        """End the process without warning. An invocation in another thread then fails."""
        with self._lifecycle:
            self._runtime.stop()
            api, self._api = self._api, None
            if api:
                api.close()

    def _started_api(self) -> _RuntimeApi:
        with self._lifecycle:
            if self._api is None or not self.pid:
                self.kill()
                self._api = _RuntimeApi(self._timeout_seconds)
                address = f"{LOOPBACK}:{self._api.server_port}"
                self._runtime.env = {
                    # Unless the caller names an emulator, AWS calls get a 404 from us.
                    "AWS_ENDPOINT_URL": f"http://{address}",
                    **self._environment,
                    "AWS_LAMBDA_RUNTIME_API": address,
                }
                self._runtime.start()
            return self._api

    def _await_result(self, api: _RuntimeApi) -> tuple[str, bytes]:
        start_deadline = time.time() + _START_SECONDS
        while time.time() < (api.deadline or start_deadline):
            with suppress(queue.Empty):
                outcome, body = api.results.get(timeout=_POLL_SECONDS)
                if api.deadline is None:  # It failed before taking an event, and will exit.
                    self.kill()
                return outcome, body
            if not self.pid and api.results.empty():
                raise FunctionError("Runtime.ExitError", self._runtime.tail())
        self.kill()
        raise FunctionError("Sandbox.Timedout", self._runtime.tail())


@contextmanager
def running_function(
    bundle_dir: Path,
    handler: str,
    environment: Mapping[str, str] | None = None,
    *,
    timeout_seconds: float = 30,
) -> Iterator[Function]:
    """Start `handler` ("package.module.function"). It inherits no environment variables."""
    python = tool_environment("lambda") / "bin/python"
    with scratch_folder("lambda") as folder:
        runtime = Service(
            name=handler,
            # Unbuffered, and without bytecode: a bundle is read-only.
            command=[python, "-u", "-B", "-m", "awslambdaric", handler],
            env={
                **SAFE_VARIABLES,
                "AWS_LAMBDA_FUNCTION_NAME": _NAME,
                "AWS_LAMBDA_FUNCTION_VERSION": "$LATEST",
                "AWS_LAMBDA_FUNCTION_MEMORY_SIZE": "256",
                "LAMBDA_TASK_ROOT": str(Path(bundle_dir).resolve()),
                "LANG": "C.UTF-8",
                "TZ": "UTC",
                **(environment or {}),
                "PYTHONPATH": "",  # It must find its code in its bundle.
                **journal_variables(),
            },
            log=folder / "function.log",
            cwd=bundle_dir,
            stop_signal=signal.SIGKILL,
        )
        function = Function(runtime, timeout_seconds)
        try:
            function.start()
            yield function
        finally:
            function.kill()
