"""What a node declares that it can do, and its refusal of a pod that needs more."""

from kubette.api.objects import Object
from kubette.node.kubelet_config import KubeletConfig
from kubette.node.lifecycle import Waiting
from kubette.node.runtime import Machine
from kubette.rules import node_features as features


def declared_features(gates: frozenset[str], config: KubeletConfig, machine: Machine, *, is_real: bool) -> list[str]:
    if "NodeDeclaredFeatures" not in gates:
        return []
    runtime = machine.handlers.get("", {})
    simulates_linux = not is_real and machine.operating_system == "linux"
    # Each of these has a gate of its name.
    able = {
        features.RECURSIVE_READ_ONLY: simulates_linux or runtime.get("recursiveReadOnlyMounts"),
        features.STRICT_GROUPS: simulates_linux or runtime,
        features.USER_NAMESPACES: simulates_linux or runtime.get("userNamespaces"),
    }
    resizes = "InPlacePodVerticalScaling" in gates and config.cpu_manager_policy == "none"
    return sorted(
        [name for name, can in able.items() if can and name in gates] + [features.GUARANTEED_CPU_RESIZE] * resizes
    )


def feature_refusal(gates: frozenset[str], pod: Object, node: Object) -> Waiting | None:
    if "NodeDeclaredFeatures" not in gates:
        return None
    if missing := features.lacking(features.needed_to_run(pod["spec"]), node):
        return Waiting("PodFeatureUnsupported", f"Pod requires node features that are not available: {missing}")
    return None
