"""Shell completion. The scripts only ask the installed kubette, so they stay right after an upgrade."""

import argparse

from kubette.cli.arguments import build_parser
from kubette.cli.commands import Group, follow

# Where kubette offers nothing, each shell completes the names of files.
_SCRIPTS = {
    "bash": r"""
_kubette() {
    local IFS=$'\n'
    COMPREPLY=($("$1" __complete "${COMP_WORDS[@]:1:COMP_CWORD}" | cut -f 1))
}
complete -o default -F _kubette kubette
""",
    "zsh": r"""
_kubette() {
    local -a offers=(${(f)"$($words[1] __complete "${(@)words[2,CURRENT]}")"})
    offers=(${offers/$'\t'/:})
    if (($#offers)); then _describe kubette offers; else compset -P '--*='; _files; fi
}
compdef _kubette kubette
""",
    "fish": r"""
function __kubette_offers
    set -l current (commandline -ct)
    kubette __complete (commandline -opc)[2..] "$current"
end
complete -c kubette -f -n '__kubette_offers | string length -q' -a '(__kubette_offers)'
""",
}


def print_script(options: argparse.Namespace) -> None:
    print(_SCRIPTS[options.shell].strip())


def print_candidates(words: list[str]) -> None:
    """For the last of the words after `kubette`: each with what it means after a tab, if that is known."""
    *before, current = words or [""]
    # bash makes three words of `--flag=value`.
    before, current = [word for word in before if word != "="], current.removeprefix("=")
    for offer, meaning in _offers(before, current).items():
        if offer.startswith(current):
            print(f"{offer}\t{meaning}".rstrip())


def _offers(before: list[str], current: str) -> dict[str, str]:
    names, what = follow(before)
    if isinstance(what, Group) and not current.startswith("-"):
        return {name: each.purpose for name, each in what.commands.items() if names == before}
    if "--" in before:
        return {}
    arguments = build_parser(names).arguments
    flags = {flag: action for action in arguments for flag in action.option_strings}
    if before and (action := flags.get(before[-1])) and action.nargs != 0:
        return dict.fromkeys(action.choices or (), "")
    flag, equals, _ = current.partition("=")
    if equals and flag in flags:
        return {f"{flag}={choice}": "" for choice in flags[flag].choices or ()}
    if current.startswith("-"):
        return {flag: (action.help or "") % vars(action) for flag, action in flags.items()}
    return {choice: "" for action in arguments if not action.option_strings for choice in action.choices or ()}
