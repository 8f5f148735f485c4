"""Which nodes a pod, a volume or a device asks for."""

from collections.abc import Callable, Mapping
from typing import TypeAlias

from kubette.api.objects import Object, dig
from kubette.api.selectors import Selector

NodeTest: TypeAlias = Callable[[str, Mapping[str, str]], bool]
"""Is given a node's name and labels."""

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def node_term_test(term: Object) -> NodeTest:
    """For a NodeSelectorTerm. An empty one matches no node."""
    by_label = Selector.of_expressions(term.get("matchExpressions") or ())
    by_field = Selector.of_expressions(term.get("matchFields") or ())
    if not by_label.requirements and not by_field.requirements:
        return lambda _name, _labels: False
    return lambda name, labels: by_label.matches(labels) and by_field.matches({"metadata.name": name})


def node_selector_test(selector: Object | None) -> NodeTest:
    """For a NodeSelector. An absent one matches every node."""
    if selector is None:
        return lambda _name, _labels: True
    terms = [node_term_test(term) for term in selector.get("nodeSelectorTerms") or ()]
    return lambda name, labels: any(term(name, labels) for term in terms)


def node_test(pod_spec: Object) -> NodeTest | None:
    """For a pod's nodeSelector and required node affinity together. None if it has neither."""
    wanted, required = pod_spec.get("nodeSelector"), dig(pod_spec, "affinity", "nodeAffinity", REQUIRED)
    if not wanted and required is None:
        return None
    by_label, by_affinity = Selector.of_labels(wanted or {}), node_selector_test(required)
    return lambda name, labels: by_label.matches(labels) and by_affinity(name, labels)


def may_run_on(pod_spec: Object, name: str, labels: Mapping[str, str]) -> bool:
    return (test := node_test(pod_spec)) is None or test(name, labels)
