"""Who may use a directory. Windows ignores most of a file's mode."""

import ctypes
from pathlib import Path

from kubette.base.win32 import Handle, call

READ, MODIFY = 0x1200A9, 0x1301BF
_SDDL_REVISION = 1
_PROTECTED_DACL = 0x80000004
# SYSTEM, the Administrators and the owner. P keeps out what the parent would hand down.
_PRIVATE = "D:P(A;OICI;FA;;;SY)(A;OICI;FA;;;BA)(A;OICI;FA;;;OW)"


def restrict(directory: Path, *, containers_may: int = 0) -> None:
    """What is made in it later inherits this. A container's users count among the Authenticated Users."""
    text, descriptor = _PRIVATE + (f"(A;OICI;{containers_may:#x};;;AU)" if containers_may else ""), Handle()
    parse = "ConvertStringSecurityDescriptorToSecurityDescriptorW"
    call("advapi32", parse, text, _SDDL_REVISION, ctypes.byref(descriptor), None)
    try:
        call("advapi32", "SetFileSecurityW", str(directory), ctypes.c_uint32(_PROTECTED_DACL), descriptor)
    finally:
        call("kernel32", "LocalFree", descriptor, checked=False)
