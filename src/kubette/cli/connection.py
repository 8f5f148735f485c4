"""A blocking connection to a running kubette, and never to any other cluster."""

import argparse
import base64
import http.client
import os
import ssl
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, wraps
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

import msgspec

from kubette.api.ids import ResourceId
from kubette.api.objects import dig
from kubette.api.request import Request
from kubette.api.status import ApiError
from kubette.base.errors import UserError
from kubette.base.pki import Credential, client_tls, present
from kubette.cluster.data_dir import DataDir
from kubette.cluster.kubeconfig import CONTEXT, read_kubeconfig
from kubette.testing.names import Served

_METHODS = {"create": "POST", "patch": "PATCH", "delete": "DELETE"}
_DISCOVERY = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
_PATIENCE_SECONDS = 60


def _ours(path: Path, name: str) -> Any:
    return next(
        (each.get(name) for each in read_kubeconfig(path).get(f"{name}s") or () if each.get("name") == CONTEXT), None
    )


def _kubeconfig(options: argparse.Namespace) -> Path:
    """That of `--kubeconfig`, or of `--data-dir`, or one in $KUBECONFIG that has kubette's context."""
    if options.kubeconfig:
        return Path(options.kubeconfig)
    if not any(word.startswith("--data-dir") for word in options.words):
        for path in map(Path, filter(None, os.environ.get("KUBECONFIG", "").split(os.pathsep))):
            if _ours(path, "cluster"):
                return path
    return DataDir(options.data_dir).kubeconfig


class Connection:
    def __init__(self, options: argparse.Namespace) -> None:
        path = _kubeconfig(options)
        cluster, user = _ours(path, "cluster"), _ours(path, "user")
        if not (cluster and user):
            raise UserError(f"{path} names no kubette cluster. Start one with `kubette up`, or give --kubeconfig")
        self._headers = {"User-Agent": "kubette"}
        try:
            self.url: str = cluster["server"]
            self._server = urlsplit(self.url)
            self.authority = base64.b64decode(cluster["certificate-authority-data"])
            self._tls = client_tls(self.authority)
            if "token" in user:
                self._headers["Authorization"] = f"Bearer {user['token']}"
            else:
                pems = (base64.b64decode(user[f"client-{part}-data"]) for part in ("certificate", "key"))
                present(self._tls, Credential(*pems))
        except (KeyError, TypeError, ValueError, ssl.SSLError) as error:
            problem = f"{error} is missing" if isinstance(error, KeyError) else "a certificate or key is damaged"
            advice = "Give `kubette up` this file as its --kubeconfig, and it writes them anew"
            raise UserError(f"kubette's entries in {path} are not as it wrote them: {problem}. {advice}") from None

    def open(self, request: Request, accept: str = "application/json") -> http.client.HTTPResponse:
        """Raises the API's errors."""
        escaped = replace(request, namespace=quote(request.namespace, ""), name=quote(request.name, ""))
        query = urlencode(request.options.pairs() + [("watch", "true")] * (request.verb == "watch"))
        headers = {"Accept": accept, "Content-Type": request.patch_type or "application/json"}
        body = None if request.body is None else msgspec.json.encode(request.body)
        patience = None if request.options.flag("follow") else _PATIENCE_SECONDS
        return self._open(_METHODS.get(request.verb, "GET"), f"{escaped.path}?{query}", headers, body, patience)

    def send(self, request: Request, accept: str = "application/json") -> Any:
        with self.open(request, accept) as response:
            return msgspec.json.decode(response.read())

    def _open(
        self, method: str, path: str, headers: dict[str, str], body: bytes | None, patience: float | None
    ) -> http.client.HTTPResponse:
        link = http.client.HTTPSConnection(self._server.netloc, context=self._tls, timeout=patience)
        try:
            link.request(method, path, body, self._headers | headers | {"Connection": "close"})
            response = link.getresponse()
        except (OSError, http.client.HTTPException) as error:
            raise UserError(f"no answer from {self._server.geturl()}: {error}. Is `kubette up` running?") from None
        if response.status < 400:
            return response
        with response:
            text = response.read()
        if response.headers.get_content_type() == "application/json":
            raise ApiError.from_status(msgspec.json.decode(text))
        raise ApiError(text.decode(errors="replace"), code=response.status)

    def page(self, path: str, accept: str = "*/*") -> bytes:
        """Something that is no resource, such as /version."""
        with self._open("GET", path, {"Accept": accept}, None, _PATIENCE_SECONDS) as response:
            return response.read()

    @cached_property
    def served(self) -> list[Served]:
        found = []
        for path in ("/api", "/apis"):
            groups = msgspec.json.decode(self.page(path, _DISCOVERY))["items"]
            found += [
                Served(
                    ResourceId(dig(group, "metadata", "name", default=""), version["version"], each["resource"]),
                    dig(each, "responseKind", "kind", default=""),
                    each["scope"] == "Namespaced",
                    (each.get("singularResource", ""), *each.get("shortNames", ())),
                )
                for group in groups
                for version in group.get("versions", ())
                for each in version.get("resources", ())
            ]
        return found

    def rediscover(self) -> None:
        vars(self).pop("served", None)


def command(body: Callable[[Connection, argparse.Namespace], None]) -> Callable[[argparse.Namespace], None]:
    """Makes a command of a function that talks to the cluster."""

    @wraps(body)
    def run(options: argparse.Namespace) -> None:
        try:
            body(Connection(options), options)
        except (ApiError, LookupError, ValueError) as error:
            raise UserError(str(error)) from None

    return run
