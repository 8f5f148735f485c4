"""Describes the catalog's resources as discovery does."""

import base64
import hashlib
from collections.abc import Container

from kubette.api.ids import ResourceId
from kubette.api.objects import Object, put
from kubette.registry.catalog import Catalog
from kubette.registry.resource import Action, Resource, Scale, Subresource
from kubette.registry.scale import SCALE


def resource_lists(catalog: Catalog) -> dict[tuple[str, str], list[Object]]:
    """The APIResource entries of each group and version."""
    stored_forms = {resource.stored_as: resource for resource in catalog if not resource.conversion}
    lists: dict[tuple[str, str], list[Object]] = {}
    for resource in sorted(catalog, key=lambda resource: resource.id.plural):
        entries = lists.setdefault(resource.id[:2], [])
        entries.append(_entry(resource, stored_forms.get(resource.stored_as, resource)))
        subresources = sorted(resource.subresources, key=lambda each: each.name)
        entries += [_subresource(resource, each) for each in subresources if each.name]
    return lists


def _entry(resource: Resource, stored: Resource) -> Object:
    entry: Object = {
        "name": resource.id.plural,
        "singularName": resource.singular or resource.kind.lower(),
        "namespaced": resource.namespaced,
        "kind": resource.kind,
        "verbs": resource.verbs,
    }
    put(entry, "shortNames", resource.short_names)
    put(entry, "categories", resource.categories)
    if "watch" in resource.verbs:
        version = stored.storage_version or stored.id.version
        digest = hashlib.sha256(f"{stored.id.group}/{version}/{stored.kind}".encode()).digest()
        entry["storageVersionHash"] = base64.b64encode(digest[:8]).decode()
    return entry


def _subresource(resource: Resource, subresource: Subresource) -> Object:
    form = subresource.form if isinstance(subresource, Action) else resource.form
    form = SCALE if isinstance(subresource, Scale) else form
    entry = {"name": f"{resource.id.plural}/{subresource.name}", "singularName": "", "namespaced": resource.namespaced}
    if form.api_version != resource.id.api_version:
        entry |= {"group": form.group, "version": form.version}
    return entry | {"kind": form.kind, "verbs": subresource.verbs}


def aggregated_resources(
    entries: list[Object], group: str, version: str, custom: Container[ResourceId]
) -> list[Object]:
    """The same entries in the shape of aggregated discovery, where subresources are nested.

    As upstream, a `custom` resource repeats its own group and version in its kind, where others leave them empty.
    """
    resources: dict[str, Object] = {}
    for entry in sorted(entries, key=lambda entry: "/" in entry["name"]):
        plural, _, subresource = entry["name"].partition("/")
        usual = (group, version) if ResourceId(group, version, plural) in custom else ("", "")
        kind = {"group": entry.get("group", usual[0]), "version": entry.get("version", usual[1]), "kind": entry["kind"]}
        scope = "Namespaced" if entry.get("namespaced") else "Cluster"
        resource = resources.setdefault(
            plural, {"resource": plural, "scope": scope, "singularResource": "", "verbs": []}
        )
        if subresource:
            described = {"subresource": subresource, "responseKind": kind, "verbs": entry["verbs"]}
            resource.setdefault("subresources", []).append(described)
        else:
            resource |= {
                "responseKind": kind,
                "singularResource": entry.get("singularName", ""),
                "verbs": entry["verbs"],
            }
            resource |= {name: entry[name] for name in ("shortNames", "categories") if name in entry}
    return list(resources.values())
