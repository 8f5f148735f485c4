"""The version of Kubernetes that kubette follows, and the order of API versions."""

import functools
import re

KUBERNETES_VERSION = "1.34.3"


@functools.lru_cache(maxsize=256)
def version_rank(version: str) -> tuple[int, int, int, str]:
    """Sorts the most preferred first: v2, v1, v2beta1, v1beta2, v1alpha1, then other names by alphabet."""
    if not (parts := re.fullmatch(r"v([0-9]+)(?:(beta|alpha)([0-9]+))?", version)):
        return (3, 0, 0, version)
    return ((None, "beta", "alpha").index(parts[2]), -int(parts[1]), -int(parts[3] or 0), version)
