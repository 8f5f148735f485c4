"""Reads the command line, and explains a mistake in it."""

import argparse
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, NoReturn

from kubette import __version__
from kubette.cli import flags
from kubette.cli.commands import KUBETTE, Command, Group, follow

_MOST_EXAMPLES = 3
# What other programs call the same thing.
_ELSEWHERE = {"start": "up", "stop": "down", "describe": "get", "ls": "list", "-d": "detach"}


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        layout = partial(argparse.RawDescriptionHelpFormatter, max_help_position=28)
        super().__init__(**options, allow_abbrev=False, formatter_class=layout)

    @property
    def arguments(self) -> list[argparse.Action]:
        """Those that its help shows."""
        return [action for action in self._actions if action.help != argparse.SUPPRESS]

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}\nSee `{self.prog} --help`.\n")


def build_parser(names: Sequence[str] = ()) -> Parser:
    """That of the command which these words name, with all the commands below it."""
    parser = Parser(prog=" ".join(["kubette", *names]))
    _fill(parser, follow(list(names))[1])
    return parser


def _fill(parser: Parser, what: Command | Group) -> None:
    parser.description = f"{what.purpose[0].upper()}{what.purpose[1:]}."
    parser.epilog = "examples:\n" + "\n".join(f"  {line}".rstrip() for line in _examples(parser.prog, what))
    if isinstance(what, Command):
        parser.set_defaults(place=what.place)
        what.add_flags(parser)
        flags.logging(parser)
        operands = (action for action in parser.arguments if not action.option_strings)
        parser.usage = " ".join(["%(prog)s [FLAGS]", *(str(each.metavar or each.dest.upper()) for each in operands)])
        return
    if what is KUBETTE:
        parser.add_argument("--version", action="version", version=f"kubette {__version__}")
    below = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")
    for name, command in what.commands.items():
        _fill(below.add_parser(name, help=command.purpose), command)


def _examples(prog: str, what: Command | Group) -> list[str]:
    if isinstance(what, Command):
        return [f"{prog} {example}" for example in what.examples]
    return [_examples(f"{prog} {name}", each)[0] for name, each in what.commands.items()][:_MOST_EXAMPLES]


def parse(words: list[str]) -> argparse.Namespace:
    """Only the chosen command's parser is built, which start-up notices."""
    names, what = follow(words)
    parser, rest = build_parser(names), words[len(names) :]
    known = [flag for action in parser.arguments for flag in action.option_strings]
    if isinstance(what, Group):
        if not rest:
            parser.exit(2, parser.format_help())
        if rest[0] not in known:
            hint = ". Flags go after the command" if rest[0].startswith("-") else ""
            meant = _suggestion(rest[0], [*what.commands, *known])
            parser.error(f"there is no command {rest[0]!r}{meant or hint}")
    options, unknown = parser.parse_known_args(rest)
    if unknown and unknown[0].startswith("-"):
        parser.error(f"there is no flag {(flag := unknown[0].partition('=')[0])}{_suggestion(flag, known)}")
    if unknown:
        parser.error(f"{unknown[0]!r} is one argument too many{_suggestion(unknown[0], known)}")
    options.words = words
    return options


def _suggestion(word: str, known: Iterable[str]) -> str:
    import difflib

    by_name = {each.lstrip("-"): each for each in known}
    name = _ELSEWHERE.get(word, word.lstrip("-"))
    begun = [each for each in by_name if len(name) > 2 and each.startswith(name)]
    return "".join(
        f". Did you mean {by_name[one]}?" for one in begun[:1] or difflib.get_close_matches(name, by_name, 1, 0.7)
    )
