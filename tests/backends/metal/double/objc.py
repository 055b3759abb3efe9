"""A stand-in for the two names of PyObjC's core that nkctl uses."""

import contextlib
import threading

_thread = threading.local()


def pyobjc_id(thing):
    return id(thing)


@contextlib.contextmanager
def autorelease_pool():
    outer, _thread.pool = getattr(_thread, "pool", None), []
    try:
        yield
    finally:
        _thread.pool = outer


def autoreleased(thing):
    """Outside a pool the real object would never be released."""
    assert getattr(_thread, "pool", None) is not None, f"{thing} leaks: there is no pool"
    _thread.pool.append(thing)
    return thing
