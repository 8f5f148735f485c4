"""A pod's spec as a whole, in a template and in a pod."""

from kubette.api.checks import (
    always,
    annotation_set,
    between,
    each,
    fields,
    label_set,
    named,
    one_of,
    remembered,
    required,
    when,
)
from kubette.api.fields import Field
from kubette.api.names import dns_subdomain, qualified_name
from kubette.kinds.pod.validation import scheduling, security
from kubette.kinds.pod.validation.annotations import check_annotations, check_profiles_agree
from kubette.kinds.pod.validation.compute import check_pod_resources, pod_claims
from kubette.kinds.pod.validation.containers import Declared, check_containers, restart_policy
from kubette.kinds.pod.validation.network import network
from kubette.kinds.pod.validation.volumes import check_volumes
from kubette.kinds.pod.validation.walk import containers_in
from kubette.kinds.shared.placement import tolerations
from kubette.kinds.shared.requirements import overhead
from kubette.rules.pod_references import MIRROR_ANNOTATION

_SPEC = fields(
    network,
    security.host_namespaces,
    security.host_processes,
    security.fits_operating_system,
    resourceClaims=pod_claims,
    restartPolicy=restart_policy,
    nodeSelector=label_set,
    securityContext=security.pod_context,
    affinity=remembered(scheduling.affinity),
    readinessGates=each(fields(conditionType=always(named(qualified_name)))),
    schedulingGates=scheduling.scheduling_gates,
    topologySpreadConstraints=scheduling.spread_constraints,
    serviceAccountName=named(dns_subdomain),
    nodeName=named(dns_subdomain),
    activeDeadlineSeconds=between(1, 2**31 - 1),
    tolerations=remembered(tolerations),
    priorityClassName=named(dns_subdomain),
    runtimeClassName=named(dns_subdomain),
    preemptionPolicy=when(lambda policy: policy.is_set, required(one_of("PreemptLowerPriority", "Never"))),
    overhead=overhead,
)


def _check_spec(spec: Field, pod_name: str | None) -> None:
    claims = {claim["name"] for claim in spec["resourceClaims"].value or ()}
    check_containers(spec, Declared(check_volumes(spec["volumes"], pod_name), claims))
    if spec["resources"].is_set:
        check_pod_resources(spec, claims)
    _SPEC(spec)


def valid_template(template: Field) -> None:
    """A PodTemplateSpec that has its defaults."""
    # Upstream's paths leave out `metadata` here.
    meta, spec = template.holding(template["metadata"].value), template["spec"]
    label_set(meta["labels"])
    annotation_set(meta["annotations"])
    check_annotations(meta["annotations"], spec.value)
    _check_spec(spec, None)
    check_profiles_agree(meta["annotations"].value, spec)
    if spec["ephemeralContainers"]:
        spec["ephemeralContainers"].forbidden("ephemeral containers not allowed in pod template")


def valid_pod(pod: Field) -> None:
    """What holds for a pod after every write to its spec."""
    annotations, spec = pod["metadata"]["annotations"], pod["spec"]
    check_annotations(annotations, spec.value)
    _check_spec(spec, pod["metadata"]["name"].value or "")
    if spec["resourceClaims"] and MIRROR_ANNOTATION in (annotations.value or ()):
        pod["[]"].forbidden("static pods do not support resource claims")
    for container in containers_in(spec):
        if (image := container["image"]) and image.value != image.value.strip():
            image.invalid("must not have leading or trailing whitespace")
    for volume in () if spec["serviceAccountName"] else spec["volumes"]:
        for source in volume["projected"]["sources"]:
            if source["serviceAccountToken"].is_set:
                source["serviceAccountToken"].forbidden("must not be specified when serviceAccountName is not set")


def valid_new_pod(pod: Field) -> None:
    valid_pod(pod)
    spec = pod["spec"]
    if spec["ephemeralContainers"]:
        spec["ephemeralContainers"].forbidden("cannot be set on create; use the ephemeralcontainers updates instead")
    if spec["nodeName"] and spec["schedulingGates"]:
        spec["nodeName"].forbidden("cannot be set until all schedulingGates have been cleared")
    check_profiles_agree(pod["metadata"]["annotations"].value, spec)
