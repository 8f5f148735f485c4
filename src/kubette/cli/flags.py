"""The flags of each command."""

import os
import sys
from argparse import REMAINDER, SUPPRESS, ArgumentParser
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from kubette.cli import values
from kubette.cluster.settings import Settings
from kubette.node.cri import USUAL_ENDPOINT

_Flag: TypeAlias = Callable[..., object]

_PORT = values.number(65535)


def _group(parser: ArgumentParser, title: str) -> _Flag:
    return parser.add_argument_group(title).add_argument


def _file(flag: _Flag, name: str, purpose: str, metavar: str = "FILE") -> None:
    flag(name, type=values.path, metavar=metavar, help=purpose)


def _repeated(flag: _Flag, *names: str, help: str, action: str = "append", **rest: object) -> None:
    flag(*names, action=action, default=[], help=f"{help}; may repeat", **rest)


def logging(parser: ArgumentParser) -> None:
    flag = _group(parser, "logs")
    flag("-v", "--verbose", action="count", default=0, help="log more; twice for everything")
    flag("--log-format", choices=("text", "json"), default="text", help="json is one object a line (default: text)")


def data_dir(parser: ArgumentParser) -> None:
    usual = values.path(os.environ.get("XDG_DATA_HOME") or "~/.local/share") / "kubette"
    purpose = "where the cluster keeps its state (default: %(default)s)"
    parser.add_argument("--data-dir", type=values.path, default=usual, metavar="DIR", help=purpose)


def _cluster(flag: _Flag) -> None:
    """Those of both `up` and `run`."""
    flag("--nodes", type=values.number(65535), default=1, metavar="N", help="how many nodes to run (default: 1)")
    purpose = "upstream's feature gates"
    _repeated(flag, "--feature-gates", type=values.gates, action="extend", metavar="A=true,B=false", help=purpose)
    flag("--controllers", type=values.words, default=("*",), metavar="LIST", help="which to run, as in '*,-deployment'")


def _image_archive(flag: _Flag) -> None:
    _repeated(flag, "--image-archive", type=values.path, metavar="FILE", help="load its images first")


def _detach(flag: _Flag) -> None:
    flag("--detach", action="store_true", help="return once it is ready; `kubette down` stops it")
    flag("--detached", action="store_true", help=SUPPRESS)


def up(parser: ArgumentParser) -> None:
    flag: _Flag = parser.add_argument
    data_dir(parser)
    _file(flag, "--kubeconfig", "where to write it (default: in the data directory)")
    _detach(flag)

    _cluster(flag := _group(parser, "the cluster"))
    flag("--api-only", action="store_true", help="run no controllers, scheduler or nodes")
    flag(
        "--emulated-version",
        type=lambda text: text.removeprefix("kube="),
        default=Settings.emulated_version,
        metavar="VERSION",
        help="take the feature gates' defaults from this version (default: %(default)s)",
    )
    for verb in ("enable", "disable"):
        purpose = f"{verb} these, as in 'LimitRanger,PodSecurity' (default: all are on)"
        _repeated(flag, f"--{verb}-admission-plugins", type=values.words, action="extend", metavar="LIST", help=purpose)
    _file(flag, "--scheduler-config", "a KubeSchedulerConfiguration")
    for name, default in (("service", Settings.service_cidrs), ("pod", Settings.pod_cidrs)):
        purpose = f"the range of {name} addresses, or one of each IP family with a comma (default: {default[0]})"
        flag(f"--{name}-cidr", type=values.networks, default=default, metavar="CIDR", help=purpose)

    flag = _group(parser, "the API server")
    flag("--port", type=_PORT, default=6443, metavar="N", help="0 picks one (default: 6443)")
    purpose = "where to listen (default: %(default)s)"
    flag("--bind", type=values.address, default=Settings.bind, metavar="IP", help=purpose)
    purpose = "where other machines reach this server (default: --bind, or else the default route's address)"
    flag("--advertise-address", type=values.reachable, metavar="IP", help=purpose)
    purpose = "more names or addresses for the serving certificate"
    _repeated(flag, "--tls-san", type=values.hosts, action="extend", metavar="LIST", help=purpose)
    _file(flag, "--audit-log", "append an audit event for each request, as JSON lines")

    _nodes(parser, "auto")
    _store(parser)


def join(parser: ArgumentParser) -> None:
    data_dir(parser)
    flag, token = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    flag("--server", type=values.server, metavar="URL", help="any one of the cluster's; needed the first time")
    token("--token", metavar="TOKEN", help="from `kubette token create`; needed the first time (or: $KUBETTE_TOKEN)")
    _file(token, "--token-file", "holds the token, which then stays out of `ps`")
    flag("--name", default="", metavar="NAME", help="the node's (default: the host's)")
    _repeated(flag, "--labels", type=values.labels, action="extend", metavar="A=1,B=2", help="the node's")
    purpose = "where other machines reach this one (default: the address that leads to the server)"
    flag("--address", type=values.reachable, metavar="IP", help=purpose)
    _detach(flag)
    _nodes(parser, "oci")


def _nodes(parser: ArgumentParser, runtime: str) -> None:
    flag = _group(parser, "nodes")
    purpose = "oci and cri run real containers; auto is oci where the machine can, or simulated (default: %(default)s)"
    flag("--runtime", choices=("auto", "oci", "cri", "simulated"), default=runtime, help=purpose)
    flag("--cri-endpoint", default="", metavar="URL", help=f"for cri, as in {USUAL_ENDPOINT}")
    flag("--cri-services", action="store_true", help="for cri: serve Services and DNS through this machine's nftables")
    _file(flag, "--kubelet-config", "a KubeletConfiguration, for every node")
    purpose = "simulate nodes, or the named one, as in 'sockets=2,cores=32,threads=2,memory=256Gi'"
    _repeated(flag, "--simulated-machine", type=values.machine, metavar="[NODE:]LIST", help=purpose)
    purpose = "where CDI spec files are (default: /etc/cdi and /var/run/cdi)"
    _repeated(flag, "--cdi-spec-dir", type=values.path, metavar="DIR", help=purpose)

    _image_archive(flag := _group(parser, "images"))
    _registries(flag)

    flag = _group(parser, "the nodes' network")
    purpose = "where NodePorts, load balancers and the Ingress answer on this machine (default: %(default)s)"
    flag("--publish-address", type=values.address, default=Settings.publish_address, metavar="IP", help=purpose)
    purpose = "let pods read only harmless paths of the cloud metadata service at this address"
    _repeated(flag, "--conceal-metadata", type=values.elsewhere, metavar="IP", help=purpose)
    purpose = "where the servers of other machines reach the nodes (default: 10250, or any if that is taken)"
    flag("--kubelet-port", type=_PORT, metavar="N", help=purpose)
    purpose = "the UDP port of pods' traffic from other machines (default: %(default)s)"
    flag("--overlay-port", type=values.overlay_port, default=Settings.overlay_port, metavar="N", help=purpose)


def _registries(flag: _Flag) -> None:
    _file(flag, "--hosts-dir", "registries' mirrors and CAs (default: certs.d in the data directory)", "DIR")
    _file(flag, "--image-credential-provider-config", "a CredentialProviderConfig, or a folder of them")
    _file(flag, "--image-credential-provider-bin-dir", "where its plugins are", "DIR")


def _store(parser: ArgumentParser) -> None:
    flag = _group(parser, "the store")
    purpose = "sqlite, in the data directory, or etcd://HOST:PORT[,HOST:PORT...] (default: sqlite)"
    flag("--store", type=values.etcd_members, default=(), metavar="STORE", help=purpose)
    purpose = f"where in etcd the cluster is kept (default: {Settings.etcd_prefix})"
    flag("--etcd-prefix", type=values.etcd_prefix, metavar="PREFIX", help=purpose)
    _file(flag, "--secret-file", "encrypts Secrets at rest, and on etcd the cluster's keys too")
    _file(flag, "--etcd-ca", "speak TLS to etcd, and trust this authority")
    _file(flag, "--etcd-cert", "show this client certificate to etcd")
    _file(flag, "--etcd-key", "its key, if that is in another file")


def run(parser: ArgumentParser) -> None:
    _cluster(flag := parser.add_argument)
    purpose = "oci runs real containers, or fails (default: simulated)"
    flag("--runtime", choices=("simulated", "oci"), default="simulated", help=purpose)
    _image_archive(flag)
    _repeated(flag, "-f", "--filename", type=values.path, metavar="PATH", help="a manifest to apply first")
    flag("--seed", type=int, metavar="N", help="make generated names and UIDs repeat")
    flag("command", nargs=REMAINDER, metavar="-- COMMAND", help="it finds the cluster through $KUBECONFIG")


def reset(parser: ArgumentParser) -> None:
    data_dir(parser)
    parser.add_argument("--delete-data", action="store_true", help="also the objects, keys, images and claims' files")


def doctor(parser: ArgumentParser) -> None:
    data_dir(parser)
    if sys.platform == "win32":
        parser.add_argument("--cri-endpoint", default=USUAL_ENDPOINT, metavar="URL", help="(default: %(default)s)")


def snapshot(parser: ArgumentParser) -> None:
    data_dir(parser)
    _file(parser.add_argument, "file", "the snapshot")
    _store(parser)


def image_load(parser: ArgumentParser) -> None:
    data_dir(parser)
    _file(parser.add_argument, "file", "a tar archive, which may be compressed")


def image_names(parser: ArgumentParser) -> None:
    data_dir(parser)
    parser.add_argument("images", nargs="+", metavar="IMAGE", help="as a pod would name it")


def image_pull(parser: ArgumentParser) -> None:
    image_names(parser)
    _registries(parser.add_argument)


def client(parser: ArgumentParser) -> None:
    data_dir(parser)
    _file(parser.add_argument, "--kubeconfig", "one that kubette wrote (default: $KUBECONFIG, or the data directory's)")


def status(parser: ArgumentParser) -> None:
    client(parser)
    parser.add_argument("-o", "--output", choices=("json",), help="for programs")


def _objects(parser: ArgumentParser) -> _Flag:
    client(parser)
    parser.add_argument("-n", "--namespace", default="default", metavar="NAME", help="(default: default)")
    return parser.add_argument


def _manifests(flag: _Flag) -> None:
    _repeated(flag, "-f", "--filename", metavar="PATH", help="a file, a folder, or - for standard input")


def apply(parser: ArgumentParser) -> None:
    _manifests(partial(_objects(parser), required=True))


def get(parser: ArgumentParser) -> None:
    flag = _objects(parser)
    flag("what", nargs="+", metavar="KIND[/NAME]", help="a kind has the names that kubectl takes")
    flag("-A", "--all-namespaces", action="store_true", help="those of every namespace")
    flag("-l", "--selector", default="", metavar="LABELS", help="only those with these labels, as in app=web")
    flag("-o", "--output", choices=("wide", "name", "json", "yaml"), help="(default: a table)")


def logs(parser: ArgumentParser) -> None:
    flag = _objects(parser)
    flag("pod", metavar="POD", help="its name")
    flag("-c", "--container", default="", metavar="NAME", help="needed if the pod has several")
    flag("-f", "--follow", action="store_true", help="go on until the container ends")
    flag("-p", "--previous", action="store_true", help="of the run before this one")


def delete(parser: ArgumentParser) -> None:
    flag = _objects(parser)
    flag("what", nargs="*", metavar="KIND/NAME", help="the objects, unless -f names them")
    _manifests(flag)


def history(parser: ArgumentParser) -> None:
    _objects(parser)("what", nargs="+", metavar="KIND/NAME", help="the object")


def token_create(parser: ArgumentParser) -> None:
    client(parser)
    flag = parser.add_argument
    purpose = "as in 1h30m; 0 is for ever (default: 24h)"
    flag("--ttl", type=values.lifetime, default="24h", metavar="TIME", help=purpose)
    flag("--description", default="", metavar="TEXT", help="for `kubette token list` to show")
    flag("--print-join-command", action="store_true", help="print the whole command, and not only the token")


def token_delete(parser: ArgumentParser) -> None:
    client(parser)
    parser.add_argument("tokens", nargs="+", metavar="ID", help="from `kubette token list`")


def completion(parser: ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "fish"), help="the one to print it for")
