"""A kopf operator that knows nothing of kubette. Each Order gets a receipt."""

import os

import kopf
import kubernetes


@kopf.on.login()
def login(**arguments):
    # Left to itself, kopf would prefer the service account of a pod that the tests run in.
    return kopf.login_with_kubeconfig(**arguments)


@kopf.on.startup()
def configure(settings, **_):
    kubernetes.config.load_kube_config()
    settings.admission.managed = "orders.example.com"
    settings.admission.server = kopf.WebhookServer(
        addr="127.0.0.1",
        certfile=os.environ["SERVER_PEM"],
        pkeyfile=os.environ["SERVER_PEM"],
        cafile=os.environ["CA_PEM"],
    )


@kopf.on.mutate("orders", operations=["CREATE"])
def default_size(spec, patch, **_):
    if "size" not in spec:
        patch.spec["size"] = "medium"


@kopf.on.validate("orders")
def limit_count(spec, warnings, **_):
    if spec["count"] > 10:
        raise kopf.AdmissionError("at most 10 at a time", code=422)
    if spec["count"] > 5:
        warnings.append("that is a lot")


@kopf.on.create("orders")
def accept(name, namespace, spec, **_):
    receipt = {"metadata": {"name": name}, "data": {"size": spec["size"]}}
    kopf.adopt(receipt)
    kubernetes.client.CoreV1Api().create_namespaced_config_map(namespace, receipt)
    return {"count": spec["count"]}


@kopf.on.update("orders", field="spec.count")
def amend(body, old, new, **_):
    kopf.info(body, reason="Amended", message=f"now {new}")
    return {"more": new - old}


@kopf.on.delete("orders")
def archive(name, namespace, **_):
    kubernetes.client.CoreV1Api().create_namespaced_config_map(namespace, {"metadata": {"name": f"{name}-archived"}})
