"""The command line."""

import argparse
import importlib
import os
import re
from collections.abc import Callable
from functools import partial
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from pathlib import Path

from kubette import __version__
from kubette.cli.down import down
from kubette.cli.image import load_image
from kubette.cli.stores import add_store_flags
from kubette.cli.up import up
from kubette.cluster.settings import Settings

_RUN = "run a command against a throw-away cluster, and return its exit code"


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="kubette", description="Kubernetes in Python.", allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"kubette {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(
        among: "argparse._SubParsersAction[argparse.ArgumentParser]",
        name: str,
        run: Callable[[argparse.Namespace], None],
        purpose: str,
    ) -> argparse.ArgumentParser:
        added = among.add_parser(name, help=purpose, description=f"{purpose.capitalize()}.", allow_abbrev=False)
        added.set_defaults(run=run)
        added.add_argument(
            "--data-dir",
            type=_path,
            default=_default_data_dir(),
            metavar="DIR",
            help="where the cluster keeps its state (default: %(default)s)",
        )
        added.add_argument("-v", "--verbose", action="count", default=0, help="log more; twice for everything")
        return added

    _add_up_flags(command(commands, "up", up, "run a cluster"))
    command(commands, "down", down, "stop a running cluster, and keep its state")
    reset = command(commands, "reset", _later("reset", "reset"), "remove all that a crash left of the real nodes")
    reset.add_argument("--delete-data", action="store_true", help="also the objects, keys, images and claims' files")
    command(commands, "doctor", _later("doctor", "doctor"), "check that real containers can run, and say what to mend")
    images = commands.add_parser("image", help="manage container images").add_subparsers(
        required=True, metavar="COMMAND"
    )
    load = command(images, "load", load_image, "load images from an archive that docker save or an OCI tool wrote")
    load.add_argument("file", type=_path, metavar="FILE")
    _add_client_commands(partial(command, commands))
    snapshots = commands.add_parser("snapshot", help="save or restore all objects").add_subparsers(
        required=True, metavar="COMMAND"
    )
    for name, purpose in (("save", "write all objects to a file"), ("restore", "put a stopped cluster back")):
        add_store_flags(action := command(snapshots, name, _later("snapshot", name), purpose), _path)
        action.add_argument("file", type=_path, metavar="FILE")
    _add_run(commands.add_parser("run", help=_RUN, description=f"{_RUN.capitalize()}.", allow_abbrev=False))
    return parser


def _later(module: str, name: str) -> Callable[[argparse.Namespace], None]:
    """A command that is imported only if it is chosen, so that it costs `up` nothing."""
    return lambda options: getattr(importlib.import_module(f"kubette.cli.{module}"), name)(options)


def _add_run(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=_later("run", "run"))
    flag = parser.add_argument
    flag("--nodes", type=_number(65535), default=1, metavar="N", help="how many nodes to run (default: 1)")
    flag("--runtime", choices=("simulated", "oci"), default="simulated", help="oci runs real containers, or fails")
    flag("--image-archive", type=_path, action="append", default=[], metavar="FILE", help="load images; may repeat")
    flag("-f", "--filename", type=_path, action="append", default=[], metavar="PATH", help="apply it first; may repeat")
    flag("--feature-gates", type=_gates, action="extend", default=[], metavar="A=true,B=false", help="as upstream's")
    flag("--controllers", type=_words, default=("*",), metavar="LIST", help="which to run, as in '*,-deployment'")
    flag("--seed", type=int, metavar="N", help="make generated names and UIDs repeat")
    flag("-v", "--verbose", action="count", default=0, help="log more; twice for everything")
    flag("command", nargs=argparse.REMAINDER, metavar="-- COMMAND")


def _add_client_commands(command: Callable[..., argparse.ArgumentParser]) -> None:
    def client(name: str, purpose: str) -> Callable[..., argparse.Action]:
        flag: Callable[..., argparse.Action] = command(name, _later("objects", name), purpose).add_argument
        flag("--kubeconfig", type=_path, metavar="FILE", help="one that kubette wrote")
        flag("-n", "--namespace", default="default", metavar="NAME")
        return flag

    files = {"action": "append", "default": [], "metavar": "PATH", "help": "a file, a folder, or - for standard input"}
    client("apply", "create or update objects")("-f", "--filename", required=True, **files)
    flag = client("get", "show objects")
    flag("what", nargs="+", metavar="KIND[/NAME]")
    flag("-A", "--all-namespaces", action="store_true")
    flag("-l", "--selector", default="", metavar="LABELS")
    flag("-o", "--output", choices=("wide", "name", "json", "yaml"))
    flag = client("logs", "show a container's log")
    flag("pod", metavar="POD")
    flag("-c", "--container", default="", metavar="NAME")
    flag("-f", "--follow", action="store_true")
    flag("-p", "--previous", action="store_true", help="of the run before this one")
    flag = client("delete", "delete objects")
    flag("what", nargs="*", metavar="KIND/NAME")
    flag("-f", "--filename", **files)
    client("history", "show who changed which field of an object, and when")("what", nargs="+", metavar="KIND/NAME")


def _add_up_flags(parser: argparse.ArgumentParser) -> None:
    flag = parser.add_argument
    flag("--kubeconfig", type=_path, metavar="FILE", help="where to write it (default: in the data directory)")
    flag("--port", type=_number(65535), default=6443, metavar="N", help="0 picks one (default: 6443)")
    flag("--bind", type=_address, default=Settings.bind, metavar="IP", help="where to listen (default: %(default)s)")
    purpose = "where other machines reach this server (default: --bind, or else the default route's address)"
    flag("--advertise-address", type=_reachable, metavar="IP", help=purpose)
    purpose = "more names or addresses for the serving certificate; may repeat"
    flag("--tls-san", type=_hosts, action="extend", default=[], metavar="LIST", help=purpose)
    flag("--nodes", type=_number(65535), default=1, metavar="N", help="how many nodes to run (default: 1)")
    flag(
        "--runtime",
        choices=("auto", "oci", "simulated"),
        default="auto",
        help="real containers, simulated ones, or real ones where the machine can (default: auto)",
    )
    flag("--image-archive", type=_path, action="append", default=[], metavar="FILE", help="load images; may repeat")
    flag("--api-only", action="store_true", help="run no controllers, scheduler or nodes")
    flag("--feature-gates", type=_gates, action="extend", default=[], metavar="A=true,B=false", help="as upstream's")
    flag(
        "--emulated-version",
        type=lambda text: text.removeprefix("kube="),
        default=Settings.emulated_version,
        metavar="VERSION",
        help="take the feature gates' defaults from this version (default: %(default)s)",
    )
    flag("--controllers", type=_words, default=("*",), metavar="LIST", help="which to run, as in '*,-deployment'")
    for verb in ("enable", "disable"):
        purpose = f"{verb} these, as in 'LimitRanger,PodSecurity' (default: all are on)"
        flag(f"--{verb}-admission-plugins", type=_words, action="extend", default=[], metavar="LIST", help=purpose)
    flag("--scheduler-config", type=_path, metavar="FILE", help="a KubeSchedulerConfiguration")
    flag("--kubelet-config", type=_path, metavar="FILE", help="a KubeletConfiguration, for every node")
    for name, default in (("service", Settings.service_cidrs), ("pod", Settings.pod_cidrs)):
        purpose = f"the range of {name} addresses, or one of each IP family with a comma (default: {default[0]})"
        flag(f"--{name}-cidr", type=_networks, default=default, metavar="CIDR", help=purpose)
    purpose = "where NodePorts, load balancers and the Ingress answer on this machine (default: %(default)s)"
    flag("--publish-address", type=_address, default=Settings.publish_address, metavar="IP", help=purpose)
    flag("--audit-log", type=_path, metavar="FILE", help="append an audit event for each request, as JSON lines")
    add_store_flags(parser, _path)
    flag("--detach", action="store_true", help="return once the cluster is ready; `kubette down` stops it")
    flag("--detached", action="store_true", help=argparse.SUPPRESS)


def _default_data_dir() -> Path:
    return _path(os.environ.get("XDG_DATA_HOME") or "~/.local/share") / "kubette"


def _path(text: str) -> Path:
    if not text:
        raise argparse.ArgumentTypeError("the path is empty")
    # Path.expanduser raises for a user who has no home.
    return Path(os.path.expanduser(text)).absolute()  # noqa: PTH111


def _words(text: str) -> tuple[str, ...]:
    return tuple(word.strip() for word in text.split(",") if word.strip())


def _address(text: str) -> str:
    try:
        return str(ip_address(text))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not an IP address") from None


def _reachable(text: str) -> str:
    if ip_address(address := _address(text)).is_unspecified:
        raise argparse.ArgumentTypeError(f"nobody can connect to {text}: give one of this machine's addresses")
    return address


def _hosts(text: str) -> list[str]:
    hosts = _words(text.lower())
    return [host if re.fullmatch(r"(\*\.)?([a-z0-9-]+\.)*[a-z0-9-]+", host) else _address(host) for host in hosts]


def _gates(text: str) -> list[tuple[str, bool]]:
    states = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}
    pairs = [word.removeprefix("kube:").replace(" ", "").partition("=")[::2] for word in _words(text)]
    if bad := [name for name, state in pairs if state.lower() not in states]:
        raise argparse.ArgumentTypeError(f"write {bad[0]}=true or {bad[0]}=false")
    return [(name, states[state.lower()]) for name, state in pairs]


def _number(most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or int(text) > most:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0 to {most}")
        return int(text)

    return parse


def _networks(text: str) -> tuple[IPv4Network | IPv6Network, ...]:
    try:
        networks = tuple(ip_network(part.strip()) for part in text.split(","))
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"{error}: write a range such as 10.96.0.0/16") from None
    if len({network.version for network in networks}) < len(networks):
        raise argparse.ArgumentTypeError("give at most one range of each IP family")
    if small := [network for network in networks if network.num_addresses < 4]:
        raise argparse.ArgumentTypeError(f"{small[0]} is too small: a range needs at least 4 addresses")
    return networks
