"""Which labels a node may give itself."""

_KUBELET_LABELS = frozenset(
    (
        *(f"kubernetes.io/{name}" for name in ("hostname", "os", "arch")),
        *(f"beta.kubernetes.io/{name}" for name in ("instance-type", "os", "arch")),
        *(
            f"{area}.kubernetes.io/{name}"
            for area in ("topology", "failure-domain.beta")
            for name in ("zone", "region")
        ),
    )
)


def is_reserved(label: str) -> bool:
    """Whether only others may set it: workloads that select such a label trust the node that has it."""
    domain = f".{label.rpartition('/')[0]}"
    is_open = label in _KUBELET_LABELS or domain.endswith((".kubelet.kubernetes.io", ".node.kubernetes.io"))
    return domain.endswith((".kubernetes.io", ".k8s.io")) and not is_open
