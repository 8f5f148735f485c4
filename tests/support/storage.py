"""Claims, volumes and classes for tests."""


def claim(name, storage_class="", size="1Gi", modes=("ReadWriteOnce",), **spec):
    """With `storage_class=None` it asks for the default class."""
    spec = {
        "storageClassName": storage_class,
        "accessModes": modes,
        "resources": {"requests": {"storage": size}},
        **spec,
    }
    return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": spec}


def volume(name, storage_class="", size="1Gi", modes=("ReadWriteOnce",), labels=None, driver="", **spec):
    source = {"csi": {"driver": driver, "volumeHandle": name}} if driver else {"hostPath": {"path": f"/tmp/{name}"}}
    spec = {"storageClassName": storage_class, "accessModes": modes, "capacity": {"storage": size}, **source, **spec}
    return {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name, "labels": labels}, "spec": spec}


def storage_object(kind, name, **fields):
    return {"apiVersion": "storage.k8s.io/v1", "kind": kind, "metadata": {"name": name}, **fields}


def only_on(node):
    expression = {"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}
    return {"required": {"nodeSelectorTerms": [{"matchExpressions": [expression]}]}}


def mounting(*claims):
    """Options for `pod`."""
    return {
        "volumes": [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims],
        "container": {"volumeMounts": [{"name": name, "mountPath": f"/{name}"} for name in claims]},
    }
