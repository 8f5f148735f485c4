"""The restricted level: the baseline, and no more privilege than an ordinary program needs."""

from kubette.admission.pod_security.baseline import added_capabilities, unconfined_seccomp
from kubette.admission.pod_security.subject import Check, Subject, Violation, joined, plural, quoted, said_of, uses
from kubette.api.objects import dig

_VOLUME_KINDS = {
    *("configMap", "csi", "downwardAPI", "emptyDir", "ephemeral", "image"),
    *("persistentVolumeClaim", "projected", "secret"),
}


def _linux_only(check: Check) -> Check:
    return lambda pod: ("", "") if pod.minor >= 25 and dig(pod.spec, "os", "name") == "windows" else check(pod)


def _escalation(pod: Subject) -> Violation:
    who, _ = pod.setters("allowPrivilegeEscalation", lambda allowed: allowed is not False, of_pod=False)
    return "allowPrivilegeEscalation != false", said_of(who, "must set securityContext.allowPrivilegeEscalation=false")


def _capabilities(pod: Subject) -> Violation:
    who, _ = pod.setters("capabilities.drop", lambda dropped: "ALL" not in (dropped or ()), of_pod=False)
    kept = said_of(who, 'must set securityContext.capabilities.drop=["ALL"]')
    return "unrestricted capabilities", joined("; ", kept, added_capabilities(pod, ["NET_BIND_SERVICE"]))


def _volumes(pod: Subject) -> Violation:
    found = [volume for volume in pod.spec.get("volumes", ()) if not volume.keys() & _VOLUME_KINDS]
    kinds = [next((kind for kind in volume if kind != "name"), "unknown") for volume in found]
    what = f"{plural('restricted volume type', kinds)} {quoted(kinds)}"
    return "restricted volume types", uses("volume", [volume["name"] for volume in found], what)


def _unset(pod: Subject, path: str) -> str:
    """Who goes without a setting that containers inherit from their pod."""
    who = "" if pod.setting(*path.split(".")) else pod.setters(path, lambda value: value is None, of_pod=False)[0]
    return who and f"pod or {who} must set securityContext.{path}"


def _non_root(pod: Subject) -> Violation:
    who, _ = pod.setters("runAsNonRoot", lambda value: value is False)
    unset = _unset(pod, "runAsNonRoot")
    return "runAsNonRoot != true", said_of(who, "must not set securityContext.runAsNonRoot=false") or (
        unset and f"{unset}=true"
    )


def _root_user(pod: Subject) -> Violation:
    return "runAsUser=0", said_of(pod.setters("runAsUser", lambda user: user == 0)[0], "must not set runAsUser=0")


def _seccomp(pod: Subject) -> Violation:
    unset = said_of(_unset(pod, "seccompProfile.type"), 'to "RuntimeDefault" or "Localhost"')
    return "seccompProfile", unconfined_seccomp(pod) or unset


CHECKS: dict[str, tuple[int, Check]] = {
    "escalation": (8, _linux_only(_escalation)),
    "capabilities": (22, _linux_only(_capabilities)),
    "volumes": (0, _volumes),
    "nonRoot": (0, _non_root),
    "rootUser": (23, _root_user),
    "seccomp": (19, _linux_only(_seccomp)),
}
"""Each with the release that brought it. It takes the place of a baseline check of the same name."""
