"""Fields newer than the packaged kube-apiserver. The registry drops each while its feature gate is off."""

NEWER_FIELDS = {
    "api.core.v1.NodeStatus": {
        "declaredFeatures": {"type": "[]string", "proto": [14], "list": "atomic"},
    },
    "api.core.v1.NodeSpec": {
        "podPreemptionPolicy": {"type": "api.core.v1.NodePodPreemptionPolicy", "pointer": True, "proto": [8]},
    },
    "api.core.v1.NodePodPreemptionPolicy": {
        "disableResizePreemption": {"type": "[]string", "proto": [1], "list": "set"},
    },
}
