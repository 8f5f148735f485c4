"""A container's environment variables."""

import re
from collections import ChainMap
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import TypeAlias

from kubette.api.ids import CONFIG_MAPS, SECRETS, ResourceId
from kubette.api.objects import Object, name_of, namespace_of
from kubette.node.downward import Placement, field_value, resource_value
from kubette.node.references import ConfigError, data_of

Find: TypeAlias = Callable[[ResourceId, str], Awaitable[Object | None]]
"""Reads an object of the pod's namespace."""

_KINDS = {CONFIG_MAPS: "ConfigMap", SECRETS: "Secret"}


def expand(text: str, variables: Mapping[str, str]) -> str:
    """Replace `$(NAME)`. An unknown name stays as it is, and `$$` is a dollar sign."""

    def replacement(found: re.Match[str]) -> str:
        return "$" if found[1] is None else variables.get(found[1], found[0])

    # Only up to the last bracket can a name be closed, which keeps the search linear.
    head, bracket, tail = text.rpartition(")")
    return re.sub(r"\$\$|\$\(([^)]*)\)", replacement, head + bracket) + tail.replace("$$", "$")


def service_variables(services: Iterable[Object]) -> dict[str, str]:
    variables: dict[str, str] = {}
    for service in services:
        address, ports = service["spec"].get("clusterIP"), service["spec"].get("ports")
        if address in (None, "", "None") or not ports:
            continue
        own = {"SERVICE_HOST": address, "SERVICE_PORT": ports[0]["port"]}
        own |= {f"SERVICE_PORT_{port['name']}": port["port"] for port in ports if port.get("name")}
        for port in ports:
            number, protocol = port["port"], port.get("protocol", "TCP").lower()
            url = f"{protocol}://{f'[{address}]' if ':' in address else address}:{number}"
            own.setdefault("PORT", url)
            link = {"": url, "_PROTO": protocol, "_PORT": number, "_ADDR": address}
            own |= {f"PORT_{number}_{protocol}{suffix}": value for suffix, value in link.items()}
        variables |= {f"{name_of(service)}_{name}".upper().replace("-", "_"): str(value) for name, value in own.items()}
    return variables


async def environment(placement: Placement, container: Object, links: dict[str, str], find: Find) -> Mapping[str, str]:
    """`links` are the Service variables, which the container's own override."""
    variables = ChainMap({}, links)
    for source in container.get("envFrom") or ():
        for field, resource in (("configMapRef", CONFIG_MAPS), ("secretRef", SECRETS)):
            if field in source:
                entries = await _entries(resource, source[field], find)
                variables |= {source.get("prefix", "") + key: value for key, value in entries.items()}
    for variable in container.get("env") or ():
        if not (source := variable.get("valueFrom")):
            variables[variable["name"]] = expand(variable.get("value", ""), variables)
        elif (value := await _value_from(placement, container, source, find)) is not None:
            variables[variable["name"]] = value
    return variables


async def _value_from(placement: Placement, container: Object, source: Object, find: Find) -> str | None:
    if "fieldRef" in source:
        return field_value(placement, source["fieldRef"]["fieldPath"])
    if "resourceFieldRef" in source:
        return resource_value(placement, source["resourceFieldRef"], container["name"])
    for field, resource in (("configMapKeyRef", CONFIG_MAPS), ("secretKeyRef", SECRETS)):
        if selector := source.get(field):
            value = (await _entries(resource, selector, find)).get(selector["key"])
            if value is None and not selector.get("optional"):
                where = f"{_KINDS[resource]} {namespace_of(placement.pod)}/{selector['name']}"
                raise ConfigError(f"couldn't find key {selector['key']} in {where}")
            return value
    raise ConfigError(f"this node does not support variables from {', '.join(source)}")


async def _entries(resource: ResourceId, reference: Object, find: Find) -> dict[str, str]:
    if obj := await find(resource, reference["name"]):
        if resource == CONFIG_MAPS:
            return obj.get("data") or {}
        return {key: value.decode(errors="replace") for key, value in data_of(resource, obj).items()}
    if reference.get("optional"):
        return {}
    raise ConfigError(f'{_KINDS[resource].lower()} "{reference["name"]}" not found')
