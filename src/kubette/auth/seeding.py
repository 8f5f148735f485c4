"""Stores the default roles and bindings, and puts back what was taken from them."""

from kubette.api.ids import CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, ROLE_BINDINGS, ROLES
from kubette.api.objects import Object, annotations_of, put
from kubette.auth.defaults import AUTOUPDATE, default_objects
from kubette.registry.catalog import Catalog
from kubette.registry.seeding import seed
from kubette.registry.storage import Storage
from kubette.rules.rbac import uncovered


async def seed_rbac(storage: Storage, catalog: Catalog) -> None:
    resources = {
        catalog[each].kind: catalog[each] for each in (ROLES, CLUSTER_ROLES, ROLE_BINDINGS, CLUSTER_ROLE_BINDINGS)
    }
    await seed(storage, ((resources[obj["kind"]], obj) for obj in default_objects()), "kube-apiserver", _mended)


def _mended(old: Object, wanted: Object) -> Object:
    """What users added stays, except on a binding that they pointed at another role."""
    if annotations_of(old).get(AUTOUPDATE) == "false":
        return old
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
