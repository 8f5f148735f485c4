"""The command."""

import logging
import sys
from collections.abc import Sequence

from kubette.base.errors import UserError


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        _run(list(sys.argv[1:] if arguments is None else arguments))
    except UserError as error:
        print(f"kubette: {error}", file=sys.stderr)
        return 1
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        print(f"kubette: {where}{error.strerror or error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _run(words: list[str]) -> None:
    # Imported here, so that an early Ctrl-C shows no traceback either.
    from kubette.cli.arguments import build_parser

    options = build_parser().parse_args(words)
    options.words = words
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s", level=logging.WARNING)
    logging.getLogger("kubette").setLevel(logging.WARNING - 10 * min(options.verbose, 2))
    options.run(options)
