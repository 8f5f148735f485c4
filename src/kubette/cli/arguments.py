"""The command line."""

import argparse
import importlib
import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from pathlib import Path

from kubette import __version__
from kubette.api.timestamps import parse_duration
from kubette.cli.down import down
from kubette.cli.stores import add_store_flags
from kubette.cli.up import up
from kubette.cluster.settings import Settings
from kubette.node.cri import USUAL_ENDPOINT
from kubette.node.simulated.machine import parse_machine
from kubette.rules.machines import LOWEST_OVERLAY_PORT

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
    _add_join_flags(command(commands, "join", _later("join", "join"), "run a node of a cluster on another machine"))
    tokens = commands.add_parser("token", help="manage the tokens with which nodes join")
    _add_token_commands(partial(command, tokens.add_subparsers(required=True, metavar="COMMAND")))
    command(commands, "down", down, "stop a running cluster, and keep its state")
    reset = command(commands, "reset", _later("reset", "reset"), "remove all that a crash left of the real nodes")
    reset.add_argument("--delete-data", action="store_true", help="also the objects, keys, images and claims' files")
    purpose = "check that real containers can run, and say what to mend"
    doctor = command(commands, "doctor", _later("doctor", "doctor"), purpose)
    if sys.platform == "win32":
        doctor.add_argument("--cri-endpoint", default=USUAL_ENDPOINT, metavar="URL", help="(default: %(default)s)")
    images = commands.add_parser("image", help="manage container images").add_subparsers(
        required=True, metavar="COMMAND"
    )
    _add_image_commands(partial(command, images))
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


def _add_image_commands(command: Callable[..., argparse.ArgumentParser]) -> None:
    load = command("load", _later("image", "load"), "load images from an archive that docker save or an OCI tool wrote")
    load.add_argument("file", type=_path, metavar="FILE")
    command("list", _later("image", "show"), "show the images that are here")
    pull = command("pull", _later("image", "pull"), "fetch images from their registries")
    _add_registry_flags(pull)
    for parser in (pull, command("rm", _later("image", "remove"), "remove images that no pod uses")):
        parser.add_argument("images", nargs="+", metavar="IMAGE")


def _add_registry_flags(parser: argparse.ArgumentParser) -> None:
    flag = partial(parser.add_argument, type=_path)
    flag("--hosts-dir", metavar="DIR", help="registries' mirrors and CAs (default: certs.d in the data directory)")
    flag("--image-credential-provider-config", metavar="FILE", help="a CredentialProviderConfig, or a folder of them")
    flag("--image-credential-provider-bin-dir", metavar="DIR", help="where its plugins are")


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
    for name, default in (("service", Settings.service_cidrs), ("pod", Settings.pod_cidrs)):
        purpose = f"the range of {name} addresses, or one of each IP family with a comma (default: {default[0]})"
        flag(f"--{name}-cidr", type=_networks, default=default, metavar="CIDR", help=purpose)
    flag("--audit-log", type=_path, metavar="FILE", help="append an audit event for each request, as JSON lines")
    add_store_flags(parser, _path)
    _add_node_flags(parser, "auto")


def _add_node_flags(parser: argparse.ArgumentParser, runtime: str) -> None:
    """Those of both `up` and `join`."""
    flag = parser.add_argument
    flag(
        "--runtime",
        choices=("auto", "oci", "cri", "simulated"),
        default=runtime,
        help="oci and cri run real containers; auto is oci where the machine can, or simulated (default: %(default)s)",
    )
    flag("--cri-endpoint", default="", metavar="URL", help=f"for cri, as in {USUAL_ENDPOINT}")
    flag("--cri-services", action="store_true", help="for cri: serve Services and DNS through this machine's nftables")
    flag("--image-archive", type=_path, action="append", default=[], metavar="FILE", help="load images; may repeat")
    _add_registry_flags(parser)
    flag("--kubelet-config", type=_path, metavar="FILE", help="a KubeletConfiguration, for every node")
    purpose = "simulate nodes, or the named one, as in 'sockets=2,cores=32,threads=2,memory=256Gi'; may repeat"
    flag("--simulated-machine", type=_machine, action="append", default=[], metavar="[NODE:]LIST", help=purpose)
    purpose = "where CDI spec files are; may repeat (default: /etc/cdi and /var/run/cdi)"
    flag("--cdi-spec-dir", type=_path, action="append", default=[], metavar="DIR", help=purpose)
    purpose = "where NodePorts, load balancers and the Ingress answer on this machine (default: %(default)s)"
    flag("--publish-address", type=_address, default=Settings.publish_address, metavar="IP", help=purpose)
    purpose = "let pods read only harmless paths of the cloud metadata service at this address; may repeat"
    flag("--conceal-metadata", type=_elsewhere, action="append", default=[], metavar="IP", help=purpose)
    flag("--detach", action="store_true", help="return once it is ready; `kubette down` stops it")
    flag("--detached", action="store_true", help=argparse.SUPPRESS)
    purpose = "where the servers of other machines reach the nodes (default: 10250, or any if that is taken)"
    flag("--kubelet-port", type=_number(65535), metavar="N", help=purpose)
    purpose = "the UDP port of pods' traffic from other machines (default: %(default)s)"
    flag(
        "--overlay-port",
        type=_number(65535, LOWEST_OVERLAY_PORT),
        default=Settings.overlay_port,
        metavar="N",
        help=purpose,
    )


def _add_join_flags(parser: argparse.ArgumentParser) -> None:
    flag, token = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    flag("--server", type=_server, metavar="URL", help="any one of the cluster's; needed the first time")
    token("--token", metavar="TOKEN", help="from `kubette token create`; needed the first time (or: $KUBETTE_TOKEN)")
    token("--token-file", type=_path, metavar="FILE", help="holds the token, which then stays out of `ps`")
    flag("--name", default="", metavar="NAME", help="the node's (default: the host's)")
    flag("--labels", type=_labels, action="extend", default=[], metavar="A=1,B=2", help="the node's; may repeat")
    purpose = "where other machines reach this one (default: the address that leads to the server)"
    flag("--address", type=_reachable, metavar="IP", help=purpose)
    _add_node_flags(parser, "oci")


def _add_token_commands(command: Callable[..., argparse.ArgumentParser]) -> None:
    def client(name: str, function: str, purpose: str) -> Callable[..., argparse.Action]:
        flag: Callable[..., argparse.Action] = command(name, _later("token", function), purpose).add_argument
        flag("--kubeconfig", type=_path, metavar="FILE", help="one that kubette wrote")
        return flag

    flag = client("create", "create", "print a new token, with which nodes can join")
    flag("--ttl", type=_lifetime, default="24h", metavar="TIME", help="as in 1h30m; 0 is for ever (default: 24h)")
    flag("--description", default="", metavar="TEXT")
    flag("--print-join-command", action="store_true", help="print the whole command, and not only the token")
    client("list", "list_tokens", "show the tokens, without their secrets")
    client("delete", "delete", "delete tokens; the nodes that joined with them stay")("tokens", nargs="+", metavar="ID")


def _server(text: str) -> str:
    found = re.fullmatch(r"(?:https://)?([a-z0-9.-]+|\[[0-9a-f:]+\])(?::([0-9]{1,5}))?/?", text.lower())
    if not (found and 0 < int(port := found[2] or 6443) < 65536):
        raise argparse.ArgumentTypeError(f"{text!r} is not a server's address, such as https://10.0.0.1:6443")
    return f"https://{found[1]}:{port}"


def _labels(text: str) -> list[tuple[str, str]]:
    if bad := [word for word in _words(text) if "=" not in word]:
        raise argparse.ArgumentTypeError(f"write {bad[0]}=VALUE")
    return [word.partition("=")[::2] for word in _words(text)]


def _machine(text: str) -> tuple[str, str]:
    name, _, description = text.rpartition(":")
    try:
        parse_machine(description)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return name, description


def _lifetime(text: str) -> float:
    with suppress(ValueError):
        if (seconds := parse_duration(text)) >= 0:
            return seconds
    raise argparse.ArgumentTypeError(f"{text!r} is not a length of time, such as 24h or 30m")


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


def _elsewhere(text: str) -> str:
    address = ip_address(_address(text))
    if address.is_loopback or address.is_unspecified or address.is_multicast or "%" in text:
        raise argparse.ArgumentTypeError(f"{text} is not the address of another machine")
    return str(getattr(address, "ipv4_mapped", None) or address)


def _hosts(text: str) -> list[str]:
    hosts = _words(text.lower())
    return [host if re.fullmatch(r"(\*\.)?([a-z0-9-]+\.)*[a-z0-9-]+", host) else _address(host) for host in hosts]


def _gates(text: str) -> list[tuple[str, bool]]:
    states = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}
    pairs = [word.removeprefix("kube:").replace(" ", "").partition("=")[::2] for word in _words(text)]
    if bad := [name for name, state in pairs if state.lower() not in states]:
        raise argparse.ArgumentTypeError(f"write {bad[0]}=true or {bad[0]}=false")
    return [(name, states[state.lower()]) for name, state in pairs]


def _number(most: int, least: int = 0) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or not least <= int(text) <= most:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {least} to {most}")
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
