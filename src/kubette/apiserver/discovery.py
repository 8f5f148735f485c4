"""Tells clients which groups, versions and resources there are."""

import hashlib
from typing import TypeAlias

from kubette.api.ids import ResourceId
from kubette.api.objects import Object
from kubette.api.status import NotFound
from kubette.api.versions import version_rank
from kubette.apiserver import web
from kubette.apiserver.extensions import Extensions
from kubette.apiserver.resource_lists import aggregated_resources, resource_lists
from kubette.apiserver.routes import Routes, json_response
from kubette.registry.catalog import Catalog

Versions: TypeAlias = dict[str, list[Object]]
"""A group's APIResource entries by version, the preferred version first."""

_AGGREGATED = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
# kubectl takes the first group that has a name, so the order is upstream's. Other groups follow by alphabet.
GROUP_ORDER = (
    "",
    "apiregistration.k8s.io",
    "apps",
    "events.k8s.io",
    "authentication.k8s.io",
    "authorization.k8s.io",
    "autoscaling",
    "batch",
    "certificates.k8s.io",
    "networking.k8s.io",
    "policy",
    "rbac.authorization.k8s.io",
    "storage.k8s.io",
    "admissionregistration.k8s.io",
    "apiextensions.k8s.io",
    "scheduling.k8s.io",
    "coordination.k8s.io",
    "node.k8s.io",
    "discovery.k8s.io",
    "resource.k8s.io",
    "flowcontrol.apiserver.k8s.io",
)


class DiscoveryPages:
    def __init__(self, routes: Routes, catalog: Catalog, extensions: Extensions) -> None:
        self._routes, self._catalog, self._extensions = routes, catalog, extensions.by_version
        self._described: tuple[int, dict[tuple[str, str], list[Object]]] = (-1, {})
        routes.add("/", self._index)
        for path in ("/api", "/apis"):
            routes.add(path, self._page)
            routes.add_below(path, self._page)

    def _groups(self) -> dict[str, Versions]:
        if self._described[0] != self._catalog.generation:
            self._described = (self._catalog.generation, resource_lists(self._catalog))
        lists = self._described[1] | {served: extension.resources for served, extension in self._extensions.items()}
        groups: dict[str, Versions] = {}
        for group, version in sorted(lists, key=lambda each: (_group_rank(each[0]), self._version_rank(each))):
            groups.setdefault(group, {})[version] = lists[group, version]
        return groups

    def _version_rank(self, served: tuple[str, str]) -> tuple[int, object]:
        extension = self._extensions.get(served)
        return (-extension.spec["versionPriority"] if extension else 0, version_rank(served[1]))

    async def _index(self, _: web.BaseRequest) -> web.Response:
        groups = self._groups()
        paths = [f"/api/{version}" for version in groups.pop("")]
        paths += [
            f"/apis/{name}{tail}" for name, versions in groups.items() for tail in ("", *(f"/{v}" for v in versions))
        ]
        return json_response({"paths": sorted({*self._routes.paths(), *paths} - {"/"})})

    async def _page(self, http: web.BaseRequest) -> web.Response:
        groups = self._groups()
        core = groups.pop("")
        match http.path.strip("/").split("/"):
            case [("api" | "apis") as root] if _wants_aggregated(http):
                stale = {served for served, extension in self._extensions.items() if not extension.available}
                custom = {resource.id for resource in self._catalog if resource.custom_schema is not None}
                return _aggregated(http, groups if root == "apis" else {"": core}, stale, custom)
            case ["api"]:
                addresses = [{"clientCIDR": "0.0.0.0/0", "serverAddress": http.host}]
                return json_response(
                    {"kind": "APIVersions", "versions": [*core], "serverAddressByClientCIDRs": addresses}
                )
            case ["apis"]:
                listed = [_group(name, versions) for name, versions in groups.items()]
                return json_response({"kind": "APIGroupList", "apiVersion": "v1", "groups": listed})
            case ["apis", name] if name in groups:
                return json_response({"kind": "APIGroup", "apiVersion": "v1", **_group(name, groups[name])})
            case ["api", version] if version in core:
                return json_response({"kind": "APIResourceList", "groupVersion": version, "resources": core[version]})
            case ["apis", name, version] if version in groups.get(name, ()):
                head = {"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": f"{name}/{version}"}
                return json_response({**head, "resources": groups[name][version]})
        raise NotFound.route()


def _group_rank(group: str) -> tuple[int, str]:
    return (GROUP_ORDER.index(group) if group in GROUP_ORDER else len(GROUP_ORDER), group)


def _group(name: str, versions: Versions) -> Object:
    listed = [{"groupVersion": f"{name}/{version}", "version": version} for version in versions]
    return {"name": name, "versions": listed, "preferredVersion": listed[0]}


def _wants_aggregated(http: web.BaseRequest) -> bool:
    wanted = set(_AGGREGATED.split(";"))
    return any(
        wanted <= set(clause.replace(" ", "").split(";")) for clause in http.headers.get("Accept", "").split(",")
    )


def _aggregated(
    http: web.BaseRequest, groups: dict[str, Versions], stale: set[tuple[str, str]], custom: set[ResourceId]
) -> web.Response:
    items = []
    for name, versions in groups.items():
        described = [
            {
                "version": version,
                "resources": aggregated_resources(entries, name, version, custom),
                "freshness": "Stale" if (name, version) in stale else "Current",
            }
            for version, entries in versions.items()
        ]
        items.append({"metadata": {"name": name} if name else {}, "versions": described})
    document = {"kind": "APIGroupDiscoveryList", "apiVersion": "apidiscovery.k8s.io/v2", "metadata": {}, "items": items}
    response = json_response(document, content_type=_AGGREGATED)
    assert isinstance(response.body, bytes)
    headers = {"ETag": f'"{hashlib.sha256(response.body).hexdigest()}"', "Vary": "Accept", "Cache-Control": "public"}
    if http.headers.get("If-None-Match") == headers["ETag"]:
        return web.Response(status=304, headers=headers)
    response.headers.update(headers)
    return response
