"""The admission plugins that shape and refuse pods. Every expectation here is upstream's answer."""

import asyncio

import pytest

from kubette.admission.pod_security.plugin import violations
from kubette.admission.pod_security.policy import Standard
from kubette.api.ids import (
    LIMIT_RANGES,
    NAMESPACES,
    POD_TEMPLATES,
    PODS,
    PRIORITY_CLASSES,
    RUNTIME_CLASSES,
    SERVICE_ACCOUNTS,
)
from kubette.api.objects import Key, annotations_of
from kubette.api.request import MERGE_PATCH, Request
from kubette.api.status import Forbidden
from tests.support.pod_api import Pods, causes, flow, pod

PREFIX = "pod-security.kubernetes.io/"
LOCKED_DOWN = """securityContext: {runAsNonRoot: true, allowPrivilegeEscalation: false,
    capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}}"""


@pytest.fixture
async def pods(api):
    return await Pods.of(api)


async def refusal(call):
    with pytest.raises(Forbidden) as refused:
        await call
    return refused.value.message.removeprefix('pods "web" is forbidden: ')


async def test_a_plain_pod_gets_a_token_a_priority_and_tolerations(pods):
    spec = (await pods.create("tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists}]"))["spec"]
    (volume,), (mount,) = spec["volumes"], spec["containers"][0]["volumeMounts"]
    assert volume["name"] == mount["name"]
    assert [list(source) for source in volume["projected"]["sources"]] == [
        ["serviceAccountToken"],
        ["configMap"],
        ["downwardAPI"],
    ]
    assert (spec["serviceAccountName"], spec["priority"]) == ("default", 0)
    assert [each.get("tolerationSeconds") for each in spec["tolerations"]] == [None, 300]


async def test_a_pod_waits_for_the_default_account_of_a_new_namespace(api):
    creating = asyncio.ensure_future(api.client.create(PODS, pod()))
    await asyncio.sleep(0)
    await api.client.create(SERVICE_ACCOUNTS, flow("metadata: {namespace: default, name: default}"))
    assert (await creating)["spec"]["serviceAccountName"] == "default"


async def test_service_accounts(pods):
    assert 'serviceaccount "strict" not found' in await refusal(pods.create("serviceAccountName: strict"))
    await pods.add(
        SERVICE_ACCOUNTS,
        """metadata: {namespace: default, name: strict, annotations: {kubernetes.io/enforce-mountable-secrets: 'true'}},
        imagePullSecrets: [{name: pull}], automountServiceAccountToken: false""",
    )
    uses_secret = "envFrom: [{secretRef: {name: other}}]"
    assert "does not reference that secret" in await refusal(pods.create("serviceAccountName: strict", uses_secret))
    mirror = "annotations: {kubernetes.io/config.mirror: a}"
    assert await refusal(pods.create("nodeName: a", uses_secret, mirror)) == "a mirror pod may not reference secrets"
    spec = (await pods.create("serviceAccountName: strict"))["spec"]
    assert (spec["imagePullSecrets"], spec.get("volumes")) == ([{"name": "pull"}], None)


async def test_priority(pods):
    await pods.add(PRIORITY_CLASSES, "metadata: {name: usual}, value: 7, globalDefault: true, preemptionPolicy: Never")
    assert "Only one default" in await refusal(pods.add(PRIORITY_CLASSES, "metadata: {name: b}, globalDefault: true"))
    assert await refusal(pods.create("priorityClassName: b")) == "no PriorityClass with name b was found"
    assert "computed 7" in await refusal(pods.create("priority: 1"))
    await pods.create()
    spec = (await pods.patch("spec: {priority: null, preemptionPolicy: null}"))["spec"]
    assert (spec["priorityClassName"], spec["priority"], spec["preemptionPolicy"]) == ("usual", 7, "Never")


async def test_runtime_class(pods):
    await pods.add(
        RUNTIME_CLASSES,
        """metadata: {name: vm}, handler: vm, overhead: {podFixed: {cpu: 1}},
        scheduling: {nodeSelector: {a: b}, tolerations: [{key: a, operator: Exists}]}""",
    )
    assert await refusal(pods.create("runtimeClassName: b")) == 'pod rejected: RuntimeClass "b" not found'
    assert "without corresponding RuntimeClass" in await refusal(pods.create("overhead: {cpu: 1}"))
    assert "doesn't match" in await refusal(pods.create("runtimeClassName: vm, overhead: {cpu: 2}"))
    assert "conflict" in await refusal(pods.create("runtimeClassName: vm, nodeSelector: {a: c}"))
    spec = (await pods.create("runtimeClassName: vm, tolerations: [{key: a, operator: Equal, value: b}]"))["spec"]
    assert (spec["overhead"], spec["nodeSelector"]) == ({"cpu": "1"}, {"a": "b"})
    assert [each["operator"] for each in spec["tolerations"] if each["key"] == "a"] == ["Exists"]


async def test_limit_range(pods):
    await pods.add(
        LIMIT_RANGES,
        """metadata: {namespace: default, name: a}, spec: {limits: [{type: Pod, max: {memory: 1Gi}}, {type: Container,
        min: {cpu: 100m}, max: {cpu: 2}, default: {cpu: 1}, defaultRequest: {cpu: 500m},
        maxLimitRequestRatio: {cpu: 4}}]}""",
    )
    assert await refusal(pods.create()) == "maximum memory usage per Pod is 1Gi.  No limit is specified"
    assert await refusal(pods.create("", "resources: {limits: {memory: 1Mi}, requests: {cpu: 50m}}")) == (
        "[minimum cpu usage per Container is 100m, but request is 50m, "
        "cpu max limit to request ratio per Container is 4, but provided ratio is 20.000000]"
    )
    created = await pods.create("", "resources: {limits: {memory: 1Mi}}")
    assert created["spec"]["containers"][0]["resources"]["requests"] == {"cpu": "500m", "memory": "1Mi"}
    assert list(annotations_of(created).values()) == [
        "LimitRanger plugin set: cpu request for container main; cpu limit for container main"
    ]
    resize = pods.patch("spec: {containers: [{name: main, resources: {limits: {memory: 2Gi}}}]}", "resize")
    assert await refusal(resize) == "maximum memory usage per Pod is 1Gi, but limit is 2Gi"


@pytest.mark.parametrize(
    ("standard", "spec", "container", "reasons"),
    [
        (Standard("baseline"), "", "", []),
        (Standard("restricted"), "", LOCKED_DOWN, []),
        (Standard("restricted"), "os: {name: windows}, securityContext: {runAsNonRoot: true}", "", []),
        (Standard("restricted", 18), "", "", ["allowPrivilegeEscalation != false", "runAsNonRoot != true"]),
        (Standard("baseline"), "volumes: [{name: a, hostPath: {}}]", "", ["hostPath volumes"]),
        (Standard("restricted"), "volumes: [{name: a, hostPath: {}}]", LOCKED_DOWN, ["restricted volume types"]),
        (
            Standard("baseline", 31),
            "securityContext: {sysctls: [{name: net.ipv4.tcp_rmem}]}",
            "",
            ["forbidden sysctls"],
        ),
        (Standard("baseline", 32), "securityContext: {sysctls: [{name: net.ipv4.tcp_rmem}]}", "", []),
        (Standard("baseline", 33), "", "livenessProbe: {tcpSocket: {host: a}}", []),
        (Standard("baseline"), "", "livenessProbe: {tcpSocket: {host: a}}", ["probe or lifecycle host"]),
        (
            Standard("baseline"),
            "hostPID: true, securityContext: {seLinuxOptions: {user: a}, seccompProfile: {type: Unconfined}}",
            "ports: [{hostPort: 1}], securityContext: {privileged: true, capabilities: {add: [SYS_ADMIN]}}",
            [
                "non-default capabilities",
                "host namespaces",
                "hostPort",
                "privileged",
                "seLinuxOptions",
                "seccompProfile",
            ],
        ),
    ],
)
def test_pod_security_standards(standard, spec, container, reasons):
    assert [reason for reason, _ in violations(pod(spec, container), standard)] == reasons


async def label_namespace(pods, **modes):
    patch = {"metadata": {"labels": {PREFIX + mode: level for mode, level in modes.items()}}}
    await pods.client.send(
        request := Request("patch", NAMESPACES, *Key("", "default"), body=patch, patch_type=MERGE_PATCH)
    )
    return request.warnings


async def test_pod_security_enforces_warns_and_audits(pods):
    await pods.create("hostPID: true")
    assert await causes(label_namespace(pods, enforce="strict")) == {f"metadata.labels[{PREFIX}enforce] Invalid"}
    assert await label_namespace(pods, enforce="baseline", audit="restricted") == [
        'existing pods in namespace "default" violate the new PodSecurity enforce level "baseline:latest"',
        "web: host namespaces",
    ]
    verdict = 'PodSecurity "baseline:latest": host namespaces (hostPID=true)'
    await pods.patch("metadata: {labels: {a: b}}")
    assert await refusal(pods.patch("spec: {containers: [{name: main, image: b}]}")) == f"violates {verdict}"
    template = {"metadata": {"name": "a"}, "template": {"spec": pod("hostPID: true")["spec"]}}
    assert await pods.warnings(template, POD_TEMPLATES) == [f"would violate {verdict}"]
    await pods.client.send(request := Request("create", PODS, "default", body=pod(meta="name: plain")))
    assert not request.warnings
    assert request.audit_annotations[f"{PREFIX}audit-violations"].startswith(
        'would violate PodSecurity "restricted:latest"'
    )
