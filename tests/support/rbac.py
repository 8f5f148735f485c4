"""RBAC objects for tests. They are cluster-wide unless they get a namespace."""

GROUP = "rbac.authorization.k8s.io"


def rule(verbs, resources, group="", names=()):
    return {"verbs": verbs.split(), "apiGroups": [group], "resources": resources.split(), "resourceNames": list(names)}


def role(name, *rules, namespace="", **more):
    return {"metadata": {"name": name, "namespace": namespace}, "rules": list(rules), **more}


def binding(name, role_name, subject, *, kind="User", role_kind="ClusterRole", namespace=""):
    return {
        "metadata": {"name": name, "namespace": namespace},
        "roleRef": {"kind": role_kind, "name": role_name},
        "subjects": [{"kind": kind, "name": subject}],
    }
