"""Tells clients which groups, versions and resources there are."""

from aiohttp import web

from kubette.api.objects import Object, put
from kubette.api.status import NotFound
from kubette.apiserver.routes import Routes, json_response
from kubette.registry.catalog import Catalog
from kubette.registry.resource import Action, Resource, Scale, Subresource
from kubette.registry.scale import SCALE


def add_discovery(routes: Routes, catalog: Catalog) -> None:
    async def page(http: web.BaseRequest) -> web.Response:
        groups: dict[str, dict[str, list[Resource]]] = {}
        for resource in catalog:
            groups.setdefault(resource.id.group, {}).setdefault(resource.id.version, []).append(resource)
        core = groups.pop("")
        match http.path.strip("/").split("/"):
            case ["api"]:
                return json_response({"kind": "APIVersions", "versions": list(core), "serverAddressByClientCIDRs": []})
            case ["apis"]:
                listed = [_group(name, list(versions)) for name, versions in groups.items()]
                return json_response({"kind": "APIGroupList", "apiVersion": "v1", "groups": listed})
            case ["apis", name] if name in groups:
                return json_response({"kind": "APIGroup", "apiVersion": "v1", **_group(name, list(groups[name]))})
            case ["api", version] if version in core:
                return json_response(_resource_list(core[version]))
            case ["apis", name, version] if version in groups.get(name, ()):
                return json_response(_resource_list(groups[name][version]))
        raise NotFound.route()

    for path in ("/api", "/apis"):
        routes.add(path, page)
        routes.add_below(path, page)


def _group(name: str, versions: list[str]) -> Object:
    listed = [{"groupVersion": f"{name}/{version}", "version": version} for version in versions]
    return {"name": name, "versions": listed, "preferredVersion": listed[0]}


def _resource_list(resources: list[Resource]) -> Object:
    entries = []
    for resource in resources:
        entry = {
            "name": resource.id.plural,
            "singularName": resource.singular or resource.kind.lower(),
            "namespaced": resource.namespaced,
            "kind": resource.kind,
            "verbs": resource.verbs,
        }
        put(entry, "shortNames", resource.short_names)
        put(entry, "categories", resource.categories)
        entries += [entry, *(_subresource(resource, each) for each in resource.subresources if each.name)]
    entries.sort(key=lambda entry: str(entry["name"]))
    group_version = resources[0].id.api_version
    return {"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": group_version, "resources": entries}


def _subresource(resource: Resource, subresource: Subresource) -> Object:
    form = subresource.form if isinstance(subresource, Action) else resource.form
    form = SCALE if isinstance(subresource, Scale) else form
    entry = {"name": f"{resource.id.plural}/{subresource.name}", "singularName": "", "namespaced": resource.namespaced}
    if form.api_version != resource.id.api_version:
        entry |= {"group": form.group, "version": form.version}
    return entry | {"kind": form.kind, "verbs": subresource.verbs}
