"""Keeps NumPy's linear algebra from competing with compiled programs for the cores."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock

from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)
_lock, _limit, _users = Lock(), ExitStack(), set[object]()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Idle BLAS threads spin, which halves XLA's speed. The limit is the process's, so the last user lifts it."""
    user = object()
    with _lock:
        if not _users:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _users.add(user)
    try:
        yield
    finally:
        with _lock:
            _users.remove(user)
            if not _users:
                _limit.close()
