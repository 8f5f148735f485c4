"""Reads the file of a static pod by the API server's rules, without the API server."""

from pathlib import Path

from kubette.api.checks import annotation_set, fields, label_set, named, one_of, required
from kubette.api.fields import Field
from kubette.api.names import dns_label, dns_subdomain
from kubette.api.objects import Object
from kubette.kinds.pod.defaults import default_pod
from kubette.kinds.pod.validation.spec import valid_new_pod
from kubette.rules.pod_references import pod_references
from kubette.schema.builtin import schema_of
from kubette.schema.config_files import read_file


def read_static_pod(gates: frozenset[str], path: Path, node: str) -> Object:
    def check(root: Field) -> None:
        root.findings.gates = gates
        fields(apiVersion=required(one_of("v1")), kind=required(one_of("Pod")))(root)
        required()(root["metadata"]["name"])
        if root.findings.errors:
            return
        _settle(root.value, node)
        identity = fields(name=named(dns_subdomain), namespace=named(dns_label))
        fields(identity, labels=label_set, annotations=annotation_set)(root["metadata"])
        valid_new_pod(root)
        if not root.findings.errors and (kinds := {resource.plural for resource, _ in pod_references(root.value)}):
            root["spec"].forbidden(f"static pods may not reference {', '.join(sorted(kinds))}")

    pod = read_file(path, "static pod", schema_of("v1", "Pod"), check)
    pod.pop("status", None)
    return pod


def _settle(pod: Object, node: str) -> None:
    """A file may be a copy of a pod that ran elsewhere, with all that a server had added."""
    given = pod["metadata"]
    pod["metadata"] = {"name": f"{given['name']}-{node}", "namespace": given.get("namespace") or "default"}
    pod["metadata"] |= {field: given[field] for field in ("labels", "annotations") if field in given}
    default_pod(pod)
    spec = pod["spec"]
    spec["nodeName"] = node
    spec["tolerations"] = [*spec.get("tolerations", ()), {"operator": "Exists", "effect": "NoExecute"}]
