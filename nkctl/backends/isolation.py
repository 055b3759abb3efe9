"""Running a function in a child process, so that a fault or a hang there becomes an answer."""

from __future__ import annotations

import contextlib
import faulthandler
import os
import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any, BinaryIO, NoReturn, TypeVar

from nkctl.data.errors import NkctlError

T = TypeVar("T")

# A child stuck inside a driver may outlive SIGKILL, and must not hold its parent.
_REAP_SECONDS = 1.0
_CHILD_PROGRAM = (
    "import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer);"
    "from nkctl.backends.isolation import _serve; _serve()"
)


class ChildDiedError(NkctlError):
    """The child ended with no answer. The message says how, such as `SIGILL`."""

    kind = "crash"


class ChildTimeoutError(NkctlError):
    kind = "timeout"

    @classmethod
    def after(cls, seconds: float) -> ChildTimeoutError:
        return cls(f"no answer within {seconds:g} s")


def call_in_child(
    function: Callable[..., T], *arguments: Any, timeout: float, fork: bool = False
) -> T:
    """Give `function(*arguments)` from a child process, or raise what it raised.

    By default the child is a fresh interpreter, as GPU drivers need, and `function` must be
    importable. With `fork` it is a fork on Linux, which starts at once and stays inside a
    user-mode emulator; the child then has none of the parent's other threads.
    """
    if fork and sys.platform == "linux":
        answer, status = _run_fork(function, arguments, timeout)
    else:
        answer, status = _run_interpreter(function, arguments, timeout)
    if status != 0 or not answer:
        raise ChildDiedError(describe_status(status))
    succeeded, value = pickle.loads(answer)
    if not succeeded:
        raise value
    result: T = value
    return result


def describe_status(status: int) -> str:
    if status < 0:
        with contextlib.suppress(ValueError):
            return f"killed by {signal.Signals(-status).name}"
    # Windows reports a fault as an NTSTATUS exit code.
    return f"ended with status {status:#x}" if status > 255 else f"ended with status {status}"


def _answer(channel: BinaryIO, function: Callable[..., Any], arguments: Any) -> NoReturn:
    status = 1
    try:
        if sys.platform != "win32":
            import resource

            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        # The parent reports a fault; a fork would otherwise print its parent's stack as well.
        faulthandler.disable()
        # Whatever a driver prints must stay out of the parent's result.
        os.dup2(2, 1)
        try:
            outcome: tuple[bool, Any] = (True, function(*arguments))
        except NkctlError as error:
            outcome = (False, error)
        except Exception as error:
            outcome = (False, ChildDiedError(f"{type(error).__name__}: {error}"))
        channel.write(pickle.dumps(outcome))
        channel.flush()
        status = 0
    finally:
        os._exit(status)


def _serve() -> NoReturn:
    _answer(os.fdopen(os.dup(1), "wb"), lambda: pickle.load(sys.stdin.buffer)(), ())


def _run_interpreter(
    function: Callable[..., Any], arguments: Any, timeout: float
) -> tuple[bytes, int]:
    from functools import partial

    request = pickle.dumps(sys.path) + pickle.dumps(partial(function, *arguments))
    # With -c the working folder would come first on the path, and could shadow `pickle`.
    program = "import sys; sys.path[:] = [p for p in sys.path if p];" + _CHILD_PROGRAM
    child = subprocess.Popen(
        [sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    try:
        answer, _ = child.communicate(request, timeout)
    except BaseException as error:
        child.kill()
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(_REAP_SECONDS)
        if isinstance(error, subprocess.TimeoutExpired):
            raise ChildTimeoutError.after(timeout) from None
        raise
    return answer, child.returncode


def _run_fork(function: Callable[..., Any], arguments: Any, timeout: float) -> tuple[bytes, int]:
    import select
    import warnings

    reader, writer = os.pipe()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        child = os.fork()
    if child == 0:
        _answer(os.fdopen(writer, "wb"), function, arguments)
    os.close(writer)
    deadline, chunks = time.monotonic() + timeout, []
    try:
        while select.select([reader], [], [], max(0.0, deadline - time.monotonic()))[0]:
            chunks.append(os.read(reader, 1 << 20))
            if not chunks[-1]:
                return b"".join(chunks), os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        raise ChildTimeoutError.after(timeout)
    except BaseException:
        os.kill(child, signal.SIGKILL)
        given_up = time.monotonic() + _REAP_SECONDS
        while os.waitpid(child, os.WNOHANG)[0] == 0 and time.monotonic() < given_up:
            time.sleep(0.005)
        raise
    finally:
        os.close(reader)
