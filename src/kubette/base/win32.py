"""The way to Windows' own libraries."""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

Handle = ctypes.c_void_p


def call(library: str, function: str, *arguments: Any, returns: Any = ctypes.c_int, checked: bool = True) -> Any:
    """Pass handles as `Handle`. If `checked`, a result of zero raises OSError with Windows' reason."""
    if sys.platform == "win32":
        entry = getattr(ctypes.WinDLL(library, use_last_error=True), function)
        entry.restype = returns
        if not (result := entry(*arguments)) and checked:
            raise ctypes.WinError(ctypes.get_last_error())
        return result
    raise OSError(f"{function} exists only on Windows")


@contextmanager
def opened(library: str, function: str, *arguments: Any, closer: str = "") -> Iterator[Handle]:
    """The handle that a function returns. `closer` is in the same library, where CloseHandle will not do."""
    handle = Handle(call(library, function, *arguments, returns=Handle))
    try:
        yield handle
    finally:
        call(library if closer else "kernel32", closer or "CloseHandle", handle)


def registry_value(key: str, name: str) -> Any:
    """From HKEY_LOCAL_MACHINE. None if there is none."""
    if sys.platform == "win32":
        import winreg

        try:
            with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, key) as found:
                return winreg.QueryValueEx(found, name)[0]
        except FileNotFoundError:
            pass
    return None


def open_sharing(path: str | os.PathLike[str], flags: int) -> int:
    """An `opener` for reading. Unlike Python's own on Windows, it lets others rename or delete the file meanwhile."""
    if sys.platform == "win32":
        import msvcrt

        reading, share_all, existing = ctypes.c_uint32(0x80000000), 0x7, 3
        request = (os.fspath(path), reading, share_all, None, existing, 0, None)
        if (handle := call("kernel32", "CreateFileW", *request, returns=ctypes.c_ssize_t)) == -1:
            raise ctypes.WinError(ctypes.get_last_error())
        return msvcrt.open_osfhandle(handle, flags)
    return os.open(path, flags)


def lock_at_once(descriptor: int, *, shared: bool) -> None:
    """As flock, until the file is closed. Raises PermissionError if it is taken."""
    if sys.platform == "win32":
        import msvcrt

        at_once, exclusive, from_the_start = 0x1, 0x2, ctypes.create_string_buffer(32)
        flags = at_once | (0 if shared else exclusive)
        call("kernel32", "LockFileEx", Handle(msvcrt.get_osfhandle(descriptor)), flags, 0, 1, 0, from_the_start)
