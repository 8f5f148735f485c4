"""The command."""

import logging
import sys
from collections.abc import Sequence

from kubette.base.errors import UserError
from kubette.cli.arguments import build_parser


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    options = build_parser().parse_args(words)
    options.words = words
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s", level=logging.WARNING)
    logging.getLogger("kubette").setLevel(logging.WARNING - 10 * min(options.verbose, 2))
    try:
        options.run(options)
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
