"""The future of `download_async` and `save_async`, and the thread that completes such futures."""

import atexit
import math
import os
import queue
import sys
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, NamedTuple, Protocol

from ._forks import restart_after_fork

#: So long a native wait lasts at most, after which signals are seen and other work is looked at.
_POLL_SECONDS = 0.005


class Task(Protocol):
    """Work that the engine goes on with after its call."""

    def wait(self, seconds: float, /) -> bool:
        """Return whether it has ended in time. Any number of threads may call it."""

    def take(self) -> Any:
        """Return its result, or raise its error. It is called once."""


class Finished(NamedTuple):
    """A task whose work was done by its call."""

    result: Any

    def wait(self, seconds: float, /) -> bool:
        return True

    def take(self) -> Any:
        return self.result


class TaskFuture(Future[Any]):
    """The result of some tasks. They cannot be cancelled, and go on if the future is dropped.

    Whoever asks first completes it: a caller, or the watcher on behalf of callbacks and of
    `concurrent.futures.wait`. An error that nobody has asked for is printed when the future goes.
    Both are left to the process that made the future: a forked child has none of its work.

    Waking the watcher takes longer than queueing a download, and it then competes for the GIL. So
    a **quiet** future, whose tasks have nothing to deliver or to let go of, is watched only
    once it is dropped, or somebody reaches for the state of its base class while it is pending.
    """

    _unheard: "weakref.finalize[[int, str], TaskFuture] | None" = None
    _work: tuple[list[Task], Callable[[list[Any]], Any]] | None = None
    _is_watched = False

    def __init__(
        self, tasks: list[Task], assemble: Callable[[list[Any]], Any], is_quiet: bool = False
    ) -> None:
        """`assemble` makes the result from those of the tasks."""
        self._taking = threading.RLock()
        self._process = os.getpid()
        self._work = tasks, assemble
        if all(type(task) is Finished for task in tasks):
            self._complete(0)
        else:
            _watcher.start()
        if not is_quiet:
            self._watch()

    def __getattr__(self, name: str) -> Any:
        """Make the state of the base class, at its first use."""
        running: Future[Any] = Future()
        running.set_running_or_notify_cancel()
        if name not in vars(running):
            raise AttributeError(f"a future has no attribute {name!r}.")
        for key, value in vars(running).items():
            vars(self).setdefault(key, value)  # Another thread may be doing the same.
        if self._work is not None and self._process == os.getpid() and not self._complete(0):
            _watcher.start()  # It has ended, if this is a later exit handler.
            self._watch()
        return vars(self)[name]

    def __del__(self) -> None:
        self._watch()  # Freeing its tasks would wait for them.

    def _watch(self) -> None:
        if self._work is not None and not self._is_watched and self._process == os.getpid():
            self._is_watched = True
            _watcher.add(self)

    def done(self) -> bool:
        return self._complete(0)

    def result(self, timeout: float | None = None) -> Any:
        self.exception(timeout)
        return super().result(0)

    def exception(self, timeout: float | None = None) -> BaseException | None:
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        while not self._complete(min(_POLL_SECONDS, max(0, deadline - time.monotonic()))):
            if time.monotonic() >= deadline:
                raise TimeoutError
        if self._unheard is not None:
            self._unheard.detach()
        return super().exception(0)

    def _complete(self, seconds: float) -> bool:
        """Return whether it is done, after a wait of about so long at most."""
        if (work := self._work) is not None:
            if self._process != os.getpid():
                raise RuntimeError(
                    "this future was pending at the fork. Wait for it in the parent process."
                )
            if not all(task.wait(seconds) for task in reversed(work[0])):
                return False
            with self._taking:
                if self._work is not None:
                    self._work = None
                    self._take(*work)
        # Another thread may have taken the work, and be about to set the result.
        if not super().done():
            with self._taking:
                pass
        return True

    def _take(self, tasks: list[Task], assemble: Callable[[list[Any]], Any]) -> None:
        try:
            result = assemble([task.take() for task in tasks])
        except BaseException as error:
            self._unheard = weakref.finalize(self, _print_in, self._process, str(error))
            self.set_exception(error.with_traceback(None))
            if not isinstance(error, Exception):
                raise
        else:
            self.set_result(result)


def print_unheard(message: str) -> None:
    print(f"gpuferry: {message}", file=sys.stderr)


def _print_in(process: int, message: str) -> None:
    if process == os.getpid():
        print_unheard(message)


class _Watcher:
    """Holds each future until it is done, on a thread that starts with the first."""

    def __init__(self) -> None:
        self._inherited: list[object] = []
        self._reset()
        restart_after_fork(self)

    def _after_fork(self) -> None:
        # Freeing one of the parent's tasks would wait for a thread or a GPU that is not there.
        self._inherited.append(self._arrivals)
        self._reset()

    def _reset(self) -> None:
        self._arrivals: queue.SimpleQueue[TaskFuture | None] = queue.SimpleQueue()
        self._thread: threading.Thread | None = None
        self._starting = threading.Lock()

    def add(self, future: TaskFuture) -> None:
        self._arrivals.put(future)

    def start(self) -> None:
        """A future calls it as it is made, since a finalizer cannot safely start a thread."""
        if self._thread is None:
            with self._starting:
                if self._thread is None:
                    thread = threading.Thread(target=self._run, name="gpuferry", daemon=True)
                    thread.start()
                    self._thread = thread
                    # A child of multiprocessing ends without running what `atexit` has.
                    if (workers := sys.modules.get("multiprocessing.util")) is not None:
                        workers.Finalize(None, self.finish, exitpriority=0)

    def finish(self) -> None:
        """Wait for all futures, and end the thread."""
        if self._thread is not None:
            self._arrivals.put(None)
            self._thread.join()
            self._thread = None

    def _run(self) -> None:
        pending: deque[TaskFuture] = deque()
        is_ending = False
        while pending or not is_ending:
            while not (self._arrivals.empty() and (pending or is_ending)):
                is_ending = not self._admit(pending) or is_ending
            if pending and pending[0]._complete(_POLL_SECONDS):
                pending.popleft()
            else:  # Later ones may be on other streams.
                pending = deque(each for each in pending if not each._complete(0))

    def _admit(self, pending: deque[TaskFuture]) -> bool:
        future = self._arrivals.get()
        if future is not None:
            pending.append(future)
        return future is not None


_watcher = _Watcher()

# `weakref.finalize` registers its exit handler at its first use. That has to come before this one,
# so that it runs after, and prints the errors that this one finds.
weakref.finalize(_watcher, int)
atexit.register(_watcher.finish)
