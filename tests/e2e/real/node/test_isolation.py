"""What a container may see and do."""

import json
import re
import secrets
from pathlib import PurePosixPath

import pytest

from tests.e2e.real.node.scripts import complaint, container, node_of, output, start, status
from tests.e2e.real.targets import Wishes
from tests.node.images import building
from tests.support.program_images import program_archive

MEMBER = "example.test/member:1"
OLD_CONTAINERD = "containerd 1.6 lacks the feature"


@pytest.fixture(scope="module")
def wishes(tmp_path_factory):
    groups = building.tar(building.file("etc/group", b"app:x:1000:\nstaff:x:50:app\n"))
    archive = tmp_path_factory.mktemp("images") / "member.tar"
    program_archive(archive, MEMBER, accounts={"app": 1000}, layers=[groups], User="app")
    return Wishes(images=(archive,), kubelet={"seccompDefault": True, "allowedUnsafeSysctls": ["kernel.msg*"]})


def confined(name, script, **context):
    return container(name, script, securityContext=context)


def field(name):
    return f"grep ^{name}: /proc/self/status | cut -f2;"


def attempt(command):
    return f"({command}) >/dev/null 2>&1 && echo allowed || echo denied;"


@pytest.mark.conformance("sig-node", "A container has the user and groups that it asks for, and runAsNonRoot holds")
def test_users_and_groups(k8s):
    ids = "id -u; id -g; id -G | xargs -n1 | sort -n"
    context = {"runAsUser": 2000, "runAsGroup": 3000, "fsGroup": 4000, "supplementalGroups": [5000]}
    own = confined("own", ids, runAsUser=7, runAsGroup=8, runAsNonRoot=True)
    start(k8s, "chosen", container("main", ids), own, securityContext=context)
    start(k8s, "member", container("main", ids, image=MEMBER))
    start(k8s, "root", confined("main", ids, runAsNonRoot=True))
    start(k8s, "named", confined("main", ids, runAsNonRoot=True) | {"image": MEMBER})
    assert output(k8s, "chosen") == ["2000", "3000", "3000", "4000", "5000"]
    assert output(k8s, "chosen", "own") == ["7", "8", "8", "4000", "5000"]
    assert output(k8s, "member") == ["1000", "1000", "50", "1000"]
    assert "container has runAsNonRoot and image will run as root" in complaint(k8s, "root", "Failed")
    assert "image has non-numeric user (app)" in complaint(k8s, "named", "Failed")


@pytest.mark.conformance("sig-node", "Strict groups leave out the image's, and the status shows the user")
@pytest.mark.not_on_reference(OLD_CONTAINERD)
@pytest.mark.not_on_containerd(OLD_CONTAINERD)
def test_strict_groups_and_the_user_in_the_status(k8s):
    for policy in ("Merge", "Strict"):
        context = {"supplementalGroups": [60], "supplementalGroupsPolicy": policy}
        start(k8s, policy.lower(), container("main", "id -G", image=MEMBER), securityContext=context)
    for name, groups in (("merge", [50, 60, 1000]), ("strict", [60, 1000])):
        assert sorted(map(int, output(k8s, name))) == groups
        assert status(k8s, name)["user"] == {"linux": {"uid": 1000, "gid": 1000, "supplementalGroups": groups}}
    assert node_of(k8s, "strict")["status"]["features"] == {"supplementalGroupsPolicy": True}


@pytest.mark.conformance("sig-node", "Capabilities, privilege, escalation and a read-only root are as asked")
def test_privileges(k8s):
    survey = field("NoNewPrivs") + field("Seccomp") + attempt("touch /file") + attempt("mount -t tmpfs none /tmp")
    survey += attempt("test -e /dev/kmsg") + attempt("grep -q ' /proc/sys proc ro' /proc/mounts")
    survey += attempt("grep -q ' /proc/keys ' /proc/mounts") + field("CapEff")
    least = {"readOnlyRootFilesystem": True, "allowPrivilegeEscalation": False}
    start(
        k8s,
        "survey",
        confined("plain", survey),
        confined("least", survey, capabilities={"drop": ["ALL"], "add": ["NET_ADMIN"]}, **least),
        confined("unconfined", survey, seccompProfile={"type": "Unconfined"}, seLinuxOptions={"level": "s0:c0,c1"}),
        confined("privileged", survey, privileged=True),
    )
    masked = ["denied", "denied", "allowed", "allowed"]
    assert output(k8s, "survey", "plain") == ["0", "2", "allowed", *masked, "00000000a80425fb"]
    assert output(k8s, "survey", "least") == ["1", "2", "denied", *masked, "0000000000001000"]
    assert output(k8s, "survey", "unconfined")[:2] == ["0", "0"]
    assert output(k8s, "survey", "privileged")[:-1] == ["0", "0", "allowed", "allowed", "allowed", "denied", "denied"]


@pytest.mark.conformance("sig-node", "Default and local seccomp profiles filter system calls")
def test_seccomp_profiles(k8s):
    name, probe = f"{secrets.token_hex(4)}.json", attempt("mkdir /tmp/new") + attempt("unshare -U true")
    local = confined("main", probe, seccompProfile={"type": "Localhost", "localhostProfile": name})
    start(k8s, "default", confined("main", probe, seccompProfile={"type": "RuntimeDefault"}))
    start(k8s, "missing", local)
    path = PurePosixPath(re.search(r'cannot load seccomp profile "(.+?)"', complaint(k8s, "missing", "Failed"))[1])
    assert path.parts[-2:] == ("seccomp", name)

    rule = {"names": ["mkdir", "mkdirat"], "action": "SCMP_ACT_ERRNO"}
    profile = json.dumps({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [rule]})
    writer = container("write", f"echo '{profile}' > /s/{name}", volumeMounts=[{"name": "s", "mountPath": "/s"}])
    volume = {"name": "s", "hostPath": {"path": str(path.parent), "type": "DirectoryOrCreate"}}
    node = node_of(k8s, "missing")["metadata"]["name"]
    start(k8s, "local", local, initContainers=[writer], volumes=[volume], nodeName=node)
    assert output(k8s, "local")[0] == "denied"
    assert output(k8s, "default") == ["allowed", "denied"]


@pytest.mark.conformance("sig-node", "Safe and allowed sysctls are set, and others fail the pod")
def test_sysctls(k8s):
    def setting(**values):
        return {"sysctls": [{"name": name, "value": value} for name, value in values.items()]}

    values = {"net.ipv4.tcp_fin_timeout": "31", "kernel/shm_rmid_forced": "1", "kernel.msgmax": "4321"}
    script = "cd /proc/sys; cat net/ipv4/tcp_fin_timeout kernel/shm_rmid_forced kernel/msgmax"
    start(k8s, "allowed", container("main", script), securityContext=setting(**values))
    start(k8s, "unsafe", container("main", script), securityContext=setting(**{"net.core.somaxconn": "9"}))
    assert output(k8s, "allowed") == list(values.values())
    refused = k8s.wait("pods", "unsafe", lambda found: found["status"]["phase"] == "Failed")["status"]
    assert refused["reason"] == "SysctlForbidden"
    assert 'forbidden sysctl: "net.core.somaxconn" not allowlisted' in refused["message"]


@pytest.mark.conformance("sig-node", "Containers share process, IPC and network namespaces only as asked")
def test_namespaces(k8s):
    script = "for kind in pid ipc net; do readlink /proc/self/ns/$kind; done; echo $$$$"
    # The kernel uses a namespace's number again, so every container stays until all have been seen.
    pair = [container(name, f"{script}; echo end; exec sleep 600") for name in ("main", "other")]
    node = k8s.nodes()[0]
    start(k8s, "apart", *pair, nodeName=node)
    start(k8s, "shared", *pair, shareProcessNamespace=True, nodeName=node)
    for name in ("host", "also-host"):
        start(k8s, name, pair[0], hostPID=True, hostIPC=True, hostNetwork=True, nodeName=node)

    def seen(pod, name="main"):
        status(k8s, pod, name, "running")
        path = k8s.path("pods", pod, "log")
        return k8s.eventually(lambda: k8s.call("GET", path, container=name).split(), lambda words: b"end" in words)[:4]

    def same(first, second):
        return [ours == theirs for ours, theirs in zip(first, second, strict=True)]

    assert same(seen("apart"), seen("apart", "other")) == [False, True, True, True]
    assert seen("apart")[3] == b"1"
    assert same(seen("shared"), seen("shared", "other")) == [True, True, True, False]
    assert b"1" not in (seen("shared")[3], seen("shared", "other")[3])
    assert same(seen("host"), seen("also-host")) == [True, True, True, False]
    assert not any(same(seen("host"), seen("apart")))


@pytest.mark.conformance("sig-node", "A pod can have a user namespace of its own, and an unmasked /proc")
@pytest.mark.not_on_reference(OLD_CONTAINERD)
@pytest.mark.not_on_containerd(OLD_CONTAINERD)
def test_a_user_namespace_and_an_unmasked_proc(k8s):
    script = "cat /proc/self/uid_map; id -u; touch /v/file; stat -c %u /bin/sh /v/file; grep -c ' /proc/' /proc/mounts;"
    script += attempt("cat /var/run/secrets/kubernetes.io/serviceaccount/token")
    main = confined("main", script, procMount="Unmasked") | {"volumeMounts": [{"name": "v", "mountPath": "/v"}]}
    start(k8s, "own", main, hostUsers=False, volumes=[{"name": "v", "emptyDir": {}}])
    if not node_of(k8s, "own")["status"]["runtimeHandlers"][0]["features"]["userNamespaces"]:
        pytest.skip("the node has no user namespaces for pods")
    inside, outside, *rest = output(k8s, "own")
    assert (inside, rest) == ("0", ["65536", "0", "0", "0", "0", "allowed"])
    assert int(outside) >= 65536


def mounter(then, first="true"):
    """Mounts a tmpfs inside the volume, for the node to see."""
    script = f"{first}; mkdir /v/sub && mount -t tmpfs none /v/sub && touch /v/sub/file && {then}"
    return confined("mounter", script, privileged=True) | {"volumeMounts": [use(mountPropagation="Bidirectional")]}


def use(path="/v", **options):
    return {"name": "v", "mountPath": path, **options}


@pytest.mark.conformance("sig-storage", "A later mount reaches only the containers that ask for propagation")
def test_mount_propagation(k8s):
    script = "touch /v/ready; until [ -e /v/mounted ]; do sleep 0.05; done;" + attempt("ls /v/sub/file")
    script += attempt("ls /private/sub/file") + "touch /v/seen"
    watcher = container("main", script, volumeMounts=[use(mountPropagation="HostToContainer"), use("/private")])
    wait = "until [ -e /v/{} ]; do sleep 0.05; done".format
    late = mounter(f"touch /v/mounted; {wait('seen')}; umount /v/sub", first=wait("ready"))
    start(k8s, "passing", watcher, late, volumes=[{"name": "v", "emptyDir": {}}])
    assert output(k8s, "passing") == ["allowed", "denied"]


@pytest.mark.conformance("sig-storage", "A recursively read-only mount covers the mounts below it")
@pytest.mark.not_on_reference(OLD_CONTAINERD)
@pytest.mark.not_on_containerd(OLD_CONTAINERD)
def test_recursive_read_only(k8s):
    modes = ("Disabled", "IfPossible", "Enabled")
    mounts = [use(f"/{mode}", readOnly=True, recursiveReadOnly=mode) for mode in modes]
    main = container("main", "".join(attempt(f"touch /{mode}/sub/file") for mode in modes), volumeMounts=mounts)
    start(k8s, "deep", main, initContainers=[mounter("true")], volumes=[{"name": "v", "emptyDir": {}}])
    assert output(k8s, "deep") == ["allowed", "denied", "denied"]
    shown = [mount["recursiveReadOnly"] for mount in status(k8s, "deep")["volumeMounts"][:3]]
    assert shown == ["Disabled", "Enabled", "Enabled"]


@pytest.mark.conformance("sig-node", "The hosts file has the pod's aliases, on the host's network too")
def test_the_hosts_file(k8s):
    aliases, script = [{"ip": "10.1.2.3", "hostnames": ["foo", "bar"]}], "tr '\\t ' '>_' < /etc/hosts"
    start(k8s, "own", container("main", script), hostAliases=aliases)
    start(k8s, "host", container("main", script), hostAliases=aliases, hostNetwork=True)
    for name, note in (("own", ""), ("host", "_(host_network)")):
        first, *_, heading, last = output(k8s, name)
        assert first == f"#_Kubernetes-managed_hosts_file{note}."
        assert (heading, last) == ("#_Entries_added_by_HostAliases.", "10.1.2.3>foo>bar")
