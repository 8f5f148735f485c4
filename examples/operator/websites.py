"""An operator that keeps a Deployment for each Website, and reports how many of its pods are ready."""

import kopf
from kubernetes import client


@kopf.on.create("websites", backoff=0.2)
@kopf.on.update("websites", backoff=0.2)
def deploy(name, namespace, spec, **_):
    labels = {"website": name}
    deployment = {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "labels": labels},
        "spec": {
            "replicas": spec["replicas"],
            "selector": {"matchLabels": labels},
            "template": {
                "metadata": {"labels": labels},
                "spec": {"containers": [{"name": "web", "image": spec["image"]}]},
            },
        },
    }
    kopf.adopt(deployment)
    try:
        client.AppsV1Api().create_namespaced_deployment(namespace, deployment)
    except client.ApiException as error:
        if error.status != 409:
            raise
        client.AppsV1Api().patch_namespaced_deployment(name, namespace, deployment)


@kopf.on.event("deployments.v1.apps", labels={"website": kopf.PRESENT})
def report(name, namespace, status, type, **_):
    if type != "DELETED":
        ready = {"status": {"ready": status.get("readyReplicas", 0)}}
        client.CustomObjectsApi().patch_namespaced_custom_object_status(
            "example.com", "v1", namespace, "websites", name, ready
        )
