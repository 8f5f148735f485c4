"""The command."""

import errno
import gc
import importlib
import io
import os
import sys
from collections.abc import Sequence

from kubette.base.errors import UserError

_REMEDIES = {
    errno.ENOENT: "Check the path",
    errno.ENOSPC: "Make room there, or choose a place on another disk",
    errno.EACCES: "Choose a path that this user may use, or run kubette as its owner",
    errno.EROFS: "Choose a place that can be written to",
}


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        _run(list(sys.argv[1:] if arguments is None else arguments))
        sys.stdout.flush()
    except UserError as error:
        print(f"kubette: {error}", file=sys.stderr)
        return 1
    except BrokenPipeError:  # The reader has had enough, as `head` does. Python must not flush to it again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        remedy = f". {_REMEDIES[error.errno]}" if error.errno in _REMEDIES else ""
        print(f"kubette: {where}{error.strerror or error}{remedy}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    finally:
        gc.enable()
    return 0


def _run(words: list[str]) -> None:
    if words[:1] in (["up"], ["join"]):
        gc.disable()  # Until it has started: see `foreground`.
    # Imported here, so that an early Ctrl-C shows no traceback either.
    from kubette.cli.arguments import parse
    from kubette.cli.log_lines import start_logging

    if words[:1] == ["__complete"]:
        from kubette.cli.completion import print_candidates

        print_candidates(words[1:])
        return
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    options = parse(words)
    start_logging(options.verbose, options.log_format)
    module, _, name = options.place.partition(":")
    try:
        getattr(importlib.import_module(f"{__name__}.{module}"), name)(options)
    except Exception as error:
        if options.verbose or isinstance(error, UserError | OSError):
            raise
        raise UserError(f"a fault in kubette itself: {error!r}. Run it again with -v, and report that") from None
