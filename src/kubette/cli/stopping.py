"""How a running kubette is asked to stop. Windows has no signal for that between processes, so there it is an event."""

import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

_MAY_SET, _FOR_EVER = 0x2, -1


def _event_name(pid: int) -> str:
    return f"Global\\kubette-stop-{pid}"


def on_stop_request(stop: Callable[[], object]) -> None:
    """`stop` may be called from any thread, and more than once."""
    signals = [signal.SIGTERM, signal.SIGINT]
    if sys.platform == "win32":
        signals.append(signal.SIGBREAK)
        _watch_event(stop)
    # Under nohup, the end of the terminal is not to be the end of the cluster.
    elif signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signals.append(signal.SIGHUP)
    for each in signals:
        signal.signal(each, lambda *_: stop())


def _watch_event(stop: Callable[[], object]) -> None:
    from kubette.base.win32 import Handle, call

    event = Handle(call("kernel32", "CreateEventW", None, True, False, _event_name(os.getpid()), returns=Handle))

    def watch() -> None:
        call("kernel32", "WaitForSingleObject", event, _FOR_EVER, checked=False)
        stop()

    threading.Thread(target=watch, name="stop requests", daemon=True).start()


def request_stop(pid: int) -> None:
    """A process that has already ended is no error."""
    with suppress(ProcessLookupError, FileNotFoundError):
        if sys.platform == "win32":
            from kubette.base.win32 import call, opened

            with opened("kernel32", "OpenEventW", _MAY_SET, False, _event_name(pid)) as event:
                call("kernel32", "SetEvent", event)
        else:
            os.kill(pid, signal.SIGTERM)
