"""A pod's defaults, validation, warnings and columns. Every expectation here is upstream's answer."""

from pathlib import Path

import pytest
import yaml

from kubette.api.ids import POD_TEMPLATES, PODS, SERVICE_ACCOUNTS
from kubette.api.objects import dig
from kubette.kinds.pod.columns import COLUMNS
from kubette.kinds.pod.defaults import pull_policy_for
from kubette.rules.qos import qos_class
from kubette.rules.resources import pod_limits, pod_requests, resource_list
from tests.support.pod_api import Pods, causes, flow, pod

EVERY_FIELD = Path(__file__).parents[1] / "manifests/every_field/pods.yaml"
APPARMOR = "container.apparmor.security.beta.kubernetes.io/main"
DIGEST = f"@sha256:{'a' * 64}"


@pytest.fixture
async def pods(api):
    return await Pods.of(api)


async def test_every_field_is_accepted_and_a_second_write_changes_nothing(pods):
    await pods.add(SERVICE_ACCOUNTS, "metadata: {namespace: default, name: web}")
    for manifest in yaml.safe_load_all(EVERY_FIELD.read_text()):
        resource, manifest["metadata"]["namespace"] = PODS if manifest["kind"] == "Pod" else POD_TEMPLATES, "default"
        created = await pods.client.create(resource, manifest)
        assert await pods.client.update(resource, created) == created


@pytest.mark.parametrize(
    ("policy", "images"),
    [
        ("Always", ["web", "web:latest", "localhost:5000/web", "[::1]:5/web", f"web:latest{DIGEST}", "a" * 240]),
        ("IfNotPresent", ["web:1", f"web{DIGEST}", "Web", "web:", "web:latest@sha256:12", "a" * 250, ""]),
    ],
)
def test_pull_policy(policy, images):
    assert {image: pull_policy_for(image) for image in images} == dict.fromkeys(images, policy)


def test_requests_count_the_busiest_moment():
    subject = pod(
        """overhead: {cpu: 10m, memory: 1Mi}, initContainers: [
            {name: a, resources: {requests: {cpu: 1}}},
            {name: sidecar, restartPolicy: Always, resources: {requests: {cpu: 500m, memory: 1Mi}}},
            {name: b, resources: {requests: {cpu: 800m}}}]""",
        "resources: {requests: {cpu: 100m, memory: 2Mi}, limits: {cpu: 2}}",
    )
    assert resource_list(pod_requests(subject)) == {"cpu": "1310m", "memory": "4Mi"}
    assert resource_list(pod_limits(subject)) == {"cpu": "2010m"}
    subject["status"] = flow("containerStatuses: [{name: main, resources: {requests: {memory: 8Mi}}}]")
    assert str(pod_requests(subject, with_status=True)["memory"]) == "10Mi"
    subject["spec"]["resources"] = flow("requests: {cpu: 3}")
    assert str(pod_requests(subject)["cpu"]) == "3010m"


@pytest.mark.parametrize(
    ("spec", "container", "expected"),
    [
        ("", "resources: {requests: {cpu: 0, ephemeral-storage: 1Gi}}", "BestEffort"),
        ("", "resources: {requests: {cpu: 1}, limits: {cpu: 1}}", "Burstable"),
        ("", "resources: {requests: {cpu: 1000m, memory: 1Ki}, limits: {cpu: 1, memory: 1024}}", "Guaranteed"),
        ("resources: {requests: {cpu: 1, memory: 1}, limits: {cpu: 1, memory: 1}}", "", "Guaranteed"),
    ],
)
def test_qos_class(spec, container, expected):
    assert qos_class(pod(spec, container)) == expected


FAULTS = [
    ("", "name: Main, image: ' web'", "containers[0].name Invalid", "containers[0].image Invalid"),
    ("initContainers: [{name: main, image: a}]", "", "initContainers[0].name Duplicate"),
    ("initContainers: [{name: a, image: a, lifecycle: {}}]", "", "initContainers[0].lifecycle Forbidden"),
    ("ephemeralContainers: [{name: a, image: a}]", "", "ephemeralContainers Forbidden"),
    ("nodeName: a, schedulingGates: [{name: a}]", "", "nodeName Forbidden"),
    ("hostNetwork: true", "ports: [{containerPort: 1, hostPort: 2}]", "containers[0].ports[0].hostPort Invalid"),
    ("hostUsers: false, hostPID: true", "", "HostPID Forbidden"),
    ("hostIPC: true, securityContext: {sysctls: [{name: kernel.sem}]}", "", "securityContext.sysctls[0].name Invalid"),
    ("os: {name: windows}", "securityContext: {runAsUser: 1}", "containers[0].securityContext.runAsUser Forbidden"),
    ("dnsPolicy: None", "", "dnsConfig Required"),
    ("volumes: [{name: a, emptyDir: {}, nfs: {}}]", "", "volumes[0].nfs Forbidden"),
    (
        "volumes: [{name: a, secret: {}}]",
        "volumeMounts: [{name: a, mountPath: /a, subPath: ../a}]",
        "volumes[0].secret.secretName Required",
        "containers[0].volumeMounts[0].name NotFound",
        "containers[0].volumeMounts.subPath Invalid",
    ),
    ("", "resources: {requests: {cpu: 2}, limits: {cpu: 1}}", "containers[0].resources.requests Invalid"),
    ("", "resources: {requests: {example.com/gpu: 1}}", "containers[0].resources.limits Required"),
    ("resources: {requests: {cpu: 1}}", "resources: {requests: {cpu: 2}}", "resources.requests[cpu] Invalid"),
    ("", "lifecycle: {preStop: {sleep: {seconds: 31}}}", "containers[0].lifecycle.preStop.sleep Invalid"),
    ("", "env: [{name: A, value: a, valueFrom: {}}]", "containers[0].env[0].valueFrom Invalid"),
    ("tolerations: [{key: a, tolerationSeconds: 1}]", "", "tolerations[0].effect Invalid"),
]


async def test_faults_are_named_with_their_paths(pods):
    for spec, container, *expected in FAULTS:
        assert await causes(pods.create(spec, container)) == {f"spec.{cause}" for cause in expected}


async def test_what_the_server_decides(pods):
    created = await pods.create(
        """schedulingGates: [{name: a}], terminationGracePeriodSeconds: -3, affinity: {podAffinity: {
            requiredDuringSchedulingIgnoredDuringExecution: [
                {topologyKey: zone, labelSelector: {}, mismatchLabelKeys: [tenant, absent]}]}}""",
        "resources: {limits: {cpu: '0.0001'}}, restartPolicy: Never",
        f"labels: {{tenant: blue}}, annotations: {{{APPARMOR}: localhost/strict}}",
    )
    spec, container = created["spec"], created["spec"]["containers"][0]
    (term,) = spec["affinity"]["podAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
    assert term["labelSelector"] == flow("matchExpressions: [{key: tenant, operator: NotIn, values: [blue]}]")
    assert container["resources"] == flow("limits: {cpu: 1m}, requests: {cpu: 1m}")
    assert container["securityContext"] == flow("appArmorProfile: {type: Localhost, localhostProfile: strict}")
    assert "restartPolicy" not in container
    assert spec["terminationGracePeriodSeconds"] == 1
    assert [each["reason"] for each in created["status"]["conditions"]] == ["SchedulingGated"]


async def test_gated_fields_are_validated_once_their_gates_are_on(start_cluster):
    gates = dict.fromkeys(("ContainerRestartRules", "ContainerStopSignals", "EnvFiles", "ImageVolume"), True)
    pods = await Pods.of(await start_cluster(api_only=True, feature_gates=gates))
    container = """restartPolicyRules: [{action: Restart}], lifecycle: {stopSignal: SIGINT},
        env: [{name: A, valueFrom: {fileKeyRef: {volumeName: absent, path: a, key: A}}}]"""
    assert await causes(pods.create("", container)) == {
        "spec.containers[0].restartPolicy Required",
        "spec.containers[0].restartPolicyRules[0].exitCodes Required",
        "spec.containers[0].lifecycle.stopSignal Forbidden",
        "spec.containers[0].env[0].valueFrom.fileKeyRef.volumeName NotFound",
    }
    created = await pods.create("volumes: [{name: a, image: {reference: data}}]", "restartPolicy: Never")
    assert dig(created["spec"]["volumes"][0], "image", "pullPolicy") == "Always"
    assert created["spec"]["containers"][0]["restartPolicy"] == "Never"


async def test_warnings(pods):
    subject = pod(
        """nodeSelector: {beta.kubernetes.io/os: linux}, imagePullSecrets: [{name: a}, {name: a}],
        volumes: [{name: c, configMap: {name: m, items: [{key: a, path: a}, {key: a, path: a/b}]}}]""",
        """env: [{name: A}, {name: A, value: '$(A)x'}, {name: A}], resources: {requests: {memory: 100m}},
        ports: [{containerPort: 80}, {containerPort: 80, hostPort: 1}]""",
    )
    assert await pods.warnings(subject) == [
        'spec.nodeSelector[beta.kubernetes.io/os]: deprecated since v1.14; use "kubernetes.io/os" instead',
        'volume "c" (ConfigMap "m"): overlapping paths: "a/b" with "a"',
        'spec.imagePullSecrets[1].name: duplicate name "a"',
        'spec.containers[0].resources.requests[memory]: fractional byte value "100m" is invalid, must be an integer',
        'spec.containers[0].env[2]: hides previous definition of "A", which may be dropped when using apply',
        "spec.containers[0].ports[1]: overlapping port definition with spec.containers[0].ports[0]",
    ]


INIT_DONE = "{name: setup, restartCount: 5, state: {terminated: {exitCode: 0}}}"
SIDECAR_UP = "{name: sidecar, started: true, ready: true, restartCount: 1, state: {running: {}}}"


@pytest.mark.parametrize(
    ("init", "main", "cells"),
    [
        ("{name: setup, state: {waiting: {reason: PodInitializing}}}", "", ["0/2", "Init:0/2", "0"]),
        ("{name: setup, state: {terminated: {exitCode: 1, signal: 9}}}", "", ["0/2", "Init:Signal:9", "0"]),
        (
            """{name: setup, restartCount: 2, state: {waiting: {reason: CrashLoopBackOff}},
                lastState: {terminated: {finishedAt: '1970-01-01T00:00:00Z'}}}""",
            "",
            ["0/2", "Init:CrashLoopBackOff", "2 (90s ago)"],
        ),
        (f"{INIT_DONE}, {SIDECAR_UP}", "{ready: true, state: {running: {}}}", ["2/2", "Running", "1"]),
        (f"{INIT_DONE}, {SIDECAR_UP}", "{state: {terminated: {exitCode: 3}}}", ["1/2", "ExitCode:3", "1"]),
    ],
)
def test_columns(init, main, cells):
    subject = pod("initContainers: [{name: setup}, {name: sidecar, restartPolicy: Always}]")
    lists = flow(f"initContainerStatuses: [{init}], containerStatuses: [{main}]")
    statuses = {name: [{"ready": False, "restartCount": 0} | each for each in lists[name]] for name in lists}
    subject["status"] = {"phase": "Running", **statuses}
    assert [column.cell(subject, 90) for column in COLUMNS[1:4]] == cells
