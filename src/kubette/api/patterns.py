"""Users' regular expressions: Go's syntax, matched in linear time."""

import functools
from typing import Any


@functools.lru_cache(maxsize=256)
def compile_pattern(pattern: str) -> Any:
    """An `re2` pattern without capture groups. Raises ValueError."""
    import re2

    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        reason = error.args[0]
        text = reason.decode(errors="replace") if isinstance(reason, bytes) else reason
        raise ValueError(f"error parsing regexp: {text}") from None
