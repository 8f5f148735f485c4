"""`kubette token`: upstream's bootstrap token Secrets, and the roles that joining needs."""

import argparse
import base64
import math
import re
from collections.abc import Iterator

import msgspec

from kubette.api.ids import CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, CONFIG_MAPS, ENDPOINTS, ROLE_BINDINGS, ROLES, SECRETS
from kubette.api.ids import ResourceId as Resource
from kubette.api.objects import Object, key_of
from kubette.api.request import APPLY_PATCH, Options, Request
from kubette.api.status import NotFound
from kubette.api.timestamps import format_time
from kubette.base.clock import system_time
from kubette.base.errors import UserError
from kubette.cli.connection import Connection, command
from kubette.cli.output import print_aligned
from kubette.cluster.addresses import host_and_port
from kubette.cluster.joining.token import Token
from kubette.network.settings import HOST_ADDRESSES
from kubette.rules import machines
from kubette.rules.bootstrap_tokens import NAME_PREFIX, NAMESPACE, SECRET_TYPE, expiry_of, token_data
from kubette.rules.identities import NODE_GROUP, UNAUTHENTICATED
from kubette.rules.rbac import GROUP

_NETWORK_ROLES = ("system:node-proxier", "kubette:network")


def _binding(name: str, role: str, group: str, namespace: str = "") -> tuple[Resource, str, Object]:
    scope = "" if namespace else "Cluster"
    binding = {
        "metadata": {"name": name, "namespace": namespace},
        "roleRef": {"apiGroup": GROUP, "kind": f"{scope}Role", "name": role},
        "subjects": [{"apiGroup": GROUP, "kind": "Group", "name": group}],
    }
    return ROLE_BINDINGS if namespace else CLUSTER_ROLE_BINDINGS, f"{scope}RoleBinding", binding


def _grant(name: str, group: str, rule: Object, namespace: str = "") -> Iterator[tuple[Resource, str, Object]]:
    role = {"metadata": {"name": name, "namespace": namespace}, "rules": [rule]}
    yield (ROLES, "Role", role) if namespace else (CLUSTER_ROLES, "ClusterRole", role)
    yield _binding(name, name, group, namespace)


def _foundations(url: str, authority: bytes) -> Iterator[tuple[Resource, str, Object]]:
    """A cluster that nobody is to join has none of these."""
    cluster = {"server": url, "certificate-authority-data": base64.b64encode(authority).decode()}
    config = {"apiVersion": "v1", "kind": "Config", "clusters": [{"name": "", "cluster": cluster}]}
    info = machines.CLUSTER_INFO
    data = {"kubeconfig": msgspec.json.encode(config).decode()}
    yield CONFIG_MAPS, "ConfigMap", {"metadata": info._asdict(), "data": data}
    rule = {"verbs": ["get"], "apiGroups": [""], "resources": ["configmaps"], "resourceNames": [info.name]}
    yield from _grant("kubette:cluster-info", UNAUTHENTICATED, rule, info.namespace)
    requests = {"apiGroups": ["certificates.k8s.io"], "resources": ["certificatesigningrequests"]}
    yield from _grant("kubette:joining", machines.JOINERS, {"verbs": ["create", "get"], **requests})
    yield from _grant("kubette:joined", NODE_GROUP, {"verbs": ["get"], "nonResourceURLs": [machines.SETTINGS_PATH]})
    for role in _NETWORK_ROLES:
        yield _binding(f"{machines.NETWORK_GROUP}:{role.partition(':')[2]}", role, machines.NETWORK_GROUP)


@command
def create(server: Connection, options: argparse.Namespace) -> None:
    subset = server.send(Request("get", ENDPOINTS, "default", "kubernetes"))["subsets"][0]
    host, port = subset["addresses"][0]["ip"], subset["ports"][0]["port"]
    url = server.url if host in HOST_ADDRESSES.values() else f"https://{host_and_port(host, port)}"
    for resource, kind, obj in _foundations(url, server.authority):
        body, forced = {"apiVersion": resource.api_version, "kind": kind, **obj}, {"fieldManager": "kubette-token"}
        server.send(Request("patch", resource, *key_of(obj), "", Options.of(**forced, force=True), body, APPLY_PATCH))
    token = Token.new(server.authority)
    data = {
        "token-id": token.id,
        "token-secret": token.secret,
        "usage-bootstrap-authentication": "true",
        "auth-extra-groups": machines.JOINERS,
        "description": options.description,
        "expiration": format_time(math.ceil(system_time() + options.ttl)) if options.ttl else "",
    }
    data = {name: text for name, text in data.items() if text}
    secret = {"metadata": {"name": NAME_PREFIX + token.id}, "type": SECRET_TYPE, "stringData": data}
    server.send(Request("create", SECRETS, NAMESPACE, body=secret))
    print(f"kubette join --server {url} --token {token.text}" if options.print_join_command else token.text)


@command
def list_tokens(server: Connection, _: argparse.Namespace) -> None:
    rows = [("ID", "EXPIRES", "DESCRIPTION")]
    asked = Options.of(fieldSelector=f"type={SECRET_TYPE}")
    for secret in server.send(Request("list", SECRETS, NAMESPACE, options=asked))["items"]:
        data = token_data(secret)
        expires = "expired" if expiry_of(secret) < system_time() else data.get("expiration") or "never"
        description = data.get("description", "").encode("latin-1").decode(errors="replace")
        rows.append((data.get("token-id", ""), expires, description))
    print_aligned(rows)


@command
def delete(server: Connection, options: argparse.Namespace) -> None:
    names = [text.partition(".")[0] for text in options.tokens]
    if not all(re.fullmatch("[a-z0-9]{6}", name) for name in names):
        raise UserError("name each token by its ID of six characters, which `kubette token list` shows")
    missing = []
    for name in names:
        try:
            server.send(Request("delete", SECRETS, NAMESPACE, NAME_PREFIX + name))
            print(f"token {name} deleted")
        except NotFound:
            missing.append(name)
    if missing:
        raise UserError(f"there is no token {', '.join(missing)}")
