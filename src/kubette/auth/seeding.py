"""Stores the default roles and bindings, and puts back what was taken from them."""

import asyncio
import uuid
from contextlib import suppress

from kubette.api.ids import CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, ROLE_BINDINGS, ROLES
from kubette.api.objects import Object, annotations_of, key_of, put
from kubette.api.timestamps import format_time
from kubette.auth.defaults import AUTOUPDATE, default_objects
from kubette.registry.catalog import Catalog
from kubette.registry.resource import Resource
from kubette.registry.storage import Storage
from kubette.rules.rbac import uncovered
from kubette.schema import ownership
from kubette.store.contract import Stale


async def seed_rbac(storage: Storage, catalog: Catalog) -> None:
    """Past the pipeline, and all at once so that they share one commit: every start waits for this."""
    resources = {
        catalog[each].kind: catalog[each] for each in (ROLES, CLUSTER_ROLES, ROLE_BINDINGS, CLUSTER_ROLE_BINDINGS)
    }
    owners: dict[object, list[Object]] = {}
    await asyncio.gather(*(_seed(storage, resources[obj["kind"]], obj, owners) for obj in default_objects()))


async def _seed(storage: Storage, resource: Resource, wanted: Object, owners: dict[object, list[Object]]) -> None:
    found = await storage.find(resource, key_of(wanted))
    old, now = found.decode() if found else None, format_time(storage.clock.now())
    if old is None:
        identity = {"uid": str(uuid.UUID(int=storage.random.getrandbits(128), version=4)), "creationTimestamp": now}
        new = wanted | {"metadata": wanted["metadata"] | identity}
    elif annotations_of(old).get(AUTOUPDATE) == "false" or (new := _mended(old, wanted)) == old:
        return
    # New objects that set the same fields have the same managedFields, which are slow to work out.
    shape = found or (resource, *new["metadata"]["labels"], *(name for name, value in new.items() if value))
    if shape not in owners:
        manager = ownership.Manager("kube-apiserver", resource.id.api_version, "", now)
        owners[shape] = ownership.track_update(old, new, resource.form.schema, manager, ())
    put(new["metadata"], "managedFields", owners[shape])
    # Another API server on the same store may be doing the same.
    with suppress(Stale):
        await storage.save(resource, new, found.revision if found else 0)


def _mended(old: Object, wanted: Object) -> Object:
    """What users added stays, except on a binding that they pointed at another role."""
    meta = {name: wanted["metadata"][name] | old["metadata"].get(name, {}) for name in ("labels", "annotations")}
    new = old | {"metadata": old["metadata"] | meta}
    if "roleRef" in wanted:
        kept = old.get("subjects", []) if old["roleRef"] == wanted["roleRef"] else []
        put(new, "subjects", _with_all(kept, wanted.get("subjects", [])))
        return new | {"roleRef": wanted["roleRef"]}
    if "aggregationRule" in wanted:
        kept = old.get("aggregationRule", {}).get("clusterRoleSelectors", [])
        selectors = _with_all(kept, wanted["aggregationRule"]["clusterRoleSelectors"])
        return new | {"aggregationRule": {"clusterRoleSelectors": selectors}}
    new.pop("aggregationRule", None)
    held = old["rules"] or []
    return new | {"rules": [*held, *uncovered(held, [rule for rule in wanted["rules"] if rule not in held])]}


def _with_all(kept: list[Object], wanted: list[Object]) -> list[Object]:
    return kept + [each for each in wanted if each not in kept]
