"""The security contexts of a pod and of its containers."""

import re

from kubette.api.checks import between, each, fields, max_length, must, named, one_of, required, unique
from kubette.api.fields import Field
from kubette.api.names import dns_subdomain
from kubette.api.objects import dig
from kubette.kinds.pod.validation.walk import containers_in
from kubette.kinds.shared.paths import descending_path
from kubette.rules.apparmor import LONGEST_PROFILE_NAME

_SYSCTL_STEP = "[a-z0-9]([-_a-z0-9]*[a-z0-9])?"
_IPC_SYSCTL = r"kernel[./](sem|msg(max|mnb|mni)?|shm(all|max|mni|_rmid_forced)?)|fs[./]mqueue[./].*"
_NETBIOS_DOMAIN = r'[^\\/:*?"<>|.][^\\/:*?"<>|]{0,14}'
_LINUX_ONLY = ("appArmorProfile", "seLinuxOptions", "seccompProfile", "runAsUser", "runAsGroup")
_LINUX_ONLY_IN_POD = (
    *_LINUX_ONLY,
    *("fsGroup", "fsGroupChangePolicy", "sysctls", "supplementalGroups", "supplementalGroupsPolicy"),
    "seLinuxChangePolicy",
)
_LINUX_ONLY_IN_CONTAINER = (
    *_LINUX_ONLY,
    *("capabilities", "readOnlyRootFilesystem", "privileged", "allowPrivilegeEscalation", "procMount"),
)

user_id = between(0, 2**31 - 1)
_profile_type = required(one_of("Localhost", "RuntimeDefault", "Unconfined"))


def _seccomp_profile(profile: Field) -> None:
    _profile_type(profile["type"])
    name = profile["localhostProfile"]
    if profile["type"].value != "Localhost":
        if name.is_set:
            name.invalid("can only be set when seccomp type is Localhost")
    elif name.is_set:
        descending_path(name)
    else:
        name.missing("must be set when seccomp type is Localhost")


def _apparmor_profile(profile: Field) -> None:
    _profile_type(profile["type"])
    name, unpadded = (
        profile["localhostProfile"],
        must(lambda text: text == text.strip(), "must not be padded with whitespace"),
    )
    if profile["type"].value == "Localhost":
        required(unpadded, max_length(LONGEST_PROFILE_NAME), detail="must be set when AppArmor type is Localhost")(name)
    elif name.is_set and profile["type"].value in ("RuntimeDefault", "Unconfined"):
        name.invalid("can only be set when AppArmor type is Localhost")


def _windows_user(text: str) -> list[str]:
    """A name such as `user` or `DOMAIN\\user`."""
    domain, separator, user = text.rpartition("\\")
    known_domain = re.fullmatch(_NETBIOS_DOMAIN, domain) or not dns_subdomain(domain.lower())
    faults = (
        (re.search("[\x00-\x1f\x7f]", text), " should not contain control characters"),
        ("\\" in domain, " should not contain more than one backslash"),
        (separator and not known_domain, "'s Domain doesn't match the NetBios nor the DNS format"),
        (not user, "'s User cannot be empty"),
        (len(user) > 104, "'s User length must not be longer than 104 characters"),
        (user and not user.strip(". "), "'s User cannot contain only periods or spaces"),
        (set(user) & set('"/:;|=,+*?<>@[]'), "'s User cannot contain the following characters: \"/\\:;|=,+*?<>@[]"),
    )
    return [f"runAsUserName{problem}" for found, problem in faults if found]


_COMMON = fields(
    runAsUser=user_id,
    runAsGroup=user_id,
    seccompProfile=_seccomp_profile,
    appArmorProfile=_apparmor_profile,
    windowsOptions=fields(
        gmsaCredentialSpecName=named(dns_subdomain),
        gmsaCredentialSpec=must(lambda text: 0 < len(text) <= 65536, "must be neither empty nor over 64 KiB"),
        runAsUserName=named(_windows_user),
    ),
)


def _no_escalation(context: Field) -> None:
    if context["allowPrivilegeEscalation"].value is False:
        if context["privileged"]:
            context.invalid("cannot set `allowPrivilegeEscalation` to false and `privileged` to true")
        if "CAP_SYS_ADMIN" in dig(context.value, "capabilities", "add", default=()):
            context.invalid("cannot set `allowPrivilegeEscalation` to false and `capabilities.Add` CAP_SYS_ADMIN")


def _selinux_change_policy(policy: Field) -> None:
    one_of("Recursive", *["MountOption"] * ("SELinuxMount" in policy.findings.gates))(policy)


_sysctl_name = must(
    lambda name: len(name) <= 253 and re.fullmatch(f"({_SYSCTL_STEP}[./])*{_SYSCTL_STEP}", name),
    f"must have at most 253 characters and match regex ^({_SYSCTL_STEP}[\\./])*{_SYSCTL_STEP}$",
)

container_context = fields(_COMMON, _no_escalation, procMount=one_of("Default", "Unmasked"))
pod_context = fields(
    _COMMON,
    fsGroup=user_id,
    supplementalGroups=each(user_id),
    sysctls=(each(fields(name=required(_sysctl_name))), unique("name")),
    fsGroupChangePolicy=one_of("Always", "OnRootMismatch"),
    supplementalGroupsPolicy=one_of("Merge", "Strict"),
    seLinuxChangePolicy=_selinux_change_policy,
)


def host_namespaces(spec: Field) -> None:
    """What a pod may not do once it shares a namespace with its node, or has users of its own."""
    if spec.value.get("shareProcessNamespace") and spec["hostPID"]:
        spec["securityContext"]["shareProcessNamespace"].holding(True).invalid(
            "ShareProcessNamespace and HostPID cannot both be enabled"
        )
    for sysctl in spec["securityContext"]["sysctls"]:
        for sharing, pattern in (("hostNetwork", "net[./].*"), ("hostIPC", _IPC_SYSCTL)):
            if spec[sharing] and re.fullmatch(pattern, sysctl["name"].value):
                sysctl["name"].invalid(f"may not be specified when '{sharing}' is true")
    own_users = spec.value.get("hostUsers") is False
    for name, spelling in (("hostNetwork", "hostNetwork"), ("hostPID", "HostPID"), ("hostIPC", "HostIPC")):
        if own_users and spec[name]:
            spec[spelling].forbidden("when `hostUsers` is false")
    for container in containers_in(spec):
        if own_users and container["volumeDevices"]:
            container["volumeDevices"].forbidden("when `hostUsers` is false")
        if not own_users and dig(container.value, "securityContext", "procMount") == "Unmasked":
            container["securityContext"]["procMount"].invalid("`hostUsers` must be false to use `Unmasked`")


def host_processes(spec: Field) -> None:
    """On Windows, either all of a pod's containers are processes of the host, or none is."""
    of_pod, effective = dig(spec.value, "securityContext", "windowsOptions", "hostProcess"), set()
    for container in containers_in(spec):
        own = dig(container.value, "securityContext", "windowsOptions", "hostProcess", default=of_pod)
        if of_pod is not None and own != of_pod:
            container["securityContext"]["windowsOptions"]["hostProcess"].invalid(
                f"pod hostProcess value must be identical if both are specified, was {str(of_pod).lower()}"
            )
        effective.add(bool(own))
    if True in effective:
        if False in effective:
            spec.holding("").invalid(
                "If pod contains any hostProcess containers then all containers must be HostProcess containers"
            )
        if not spec["hostNetwork"]:
            spec["hostNetwork"].holding(False).invalid(
                "hostNetwork must be true if pod contains any hostProcess containers"
            )


def fits_operating_system(spec: Field) -> None:
    if not spec["os"].is_set:
        return
    name, contexts = spec["os"]["name"], [container["securityContext"] for container in containers_in(spec)]
    foreign = []
    if name.value == "linux":
        foreign = [context["windowsOptions"] for context in (spec["securityContext"], *contexts)]
    elif name.value == "windows":
        foreign = [spec[each] for each in ("hostUsers", "hostPID", "hostIPC", "shareProcessNamespace")]
        foreign += [spec["securityContext"][each] for each in _LINUX_ONLY_IN_POD]
        foreign += [context[each] for context in contexts for each in _LINUX_ONLY_IN_CONTAINER]
    elif name:
        spec["os"].holding(name.value).unsupported(("linux", "windows"))
    else:
        name.missing()
    for place in foreign:
        if place.is_set:
            place.forbidden(f"cannot be set for a {name.value} pod")
