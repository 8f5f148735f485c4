import base64
import json

import pytest

from tests.e2e.real.node.pods import config_map, event, in_phase, log, mounts, pod_of, secret, sh, shell, state


def lines(k8s, pod, *commands):
    return sh(k8s, pod, "; ".join(commands)).splitlines()


@pytest.mark.conformance("sig-storage", "Projected files have their modes, and change atomically with their sources")
def test_files_have_their_modes_and_follow_their_sources_at_one_stroke(k8s):
    k8s.create(config_map("settings", a="1", b="1", script="#!/bin/sh\necho ran"))
    k8s.create(secret("login", password="hush", other="unused"))
    labels = {"path": "labels", "fieldRef": {"fieldPath": "metadata.labels"}}
    token = {"path": "token", "audience": "vault", "expirationSeconds": 600}
    sources = [{"configMap": {"name": "late", "optional": True}}, {"serviceAccountToken": token}]
    volumes = {
        "config": {"configMap": {"name": "settings", "defaultMode": 0o755}},
        "secret": {"secret": {"secretName": "login", "items": [{"key": "password", "path": "in/word", "mode": 0o400}]}},
        "about": {"downwardAPI": {"items": [labels]}},
        "all": {"projected": {"sources": [*sources, {"secret": {"name": "login"}}]}},
    }
    fixed = {"name": "config", "mountPath": "/etc/passwd", "subPath": "a"}
    main = shell("main", volumeMounts=[*mounts(*volumes), fixed])
    volumes = [{"name": name, **source} for name, source in volumes.items()]
    k8s.create(pod_of("app", main, volumes=volumes, metadata={"labels": {"tier": "web"}}))
    pod = k8s.wait_ready("app")
    assert lines(
        k8s,
        "app",
        "/config/script",
        "stat -Lc %a /config/a /secret/in/word /about/labels /all/token",
        "echo /secret/* /all/* $(cat /secret/in/word /about/labels)",
        "stat -fc %T /secret /all",
        "touch /config/new 2>&1 | grep -o Read-only",
    ) == [
        *("ran", "755", "400", "644", "644"),
        '/secret/in /all/other /all/password /all/token hushtier="web"',
        *("tmpfs", "tmpfs", "Read-only"),
    ]
    signed = sh(k8s, "app", "cat /all/token")
    review = {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview", "metadata": {}}
    assert k8s.call("POST", k8s.path(review), review | {"spec": {"token": signed, "audiences": ["vault"]}})["status"][
        "authenticated"
    ]
    claims = json.loads(base64.urlsafe_b64decode(signed.split(".")[1] + "=="))
    assert (claims["exp"] - claims["iat"], claims["kubernetes.io"]["pod"]["uid"]) == (600, pod["metadata"]["uid"])

    before = sh(k8s, "app", "readlink /config/..data")
    k8s.patch("configmaps", "settings", {"data": {"a": "2", "b": None}})
    k8s.create(config_map("late", news="here"))
    k8s.patch("pods", "app", {"metadata": {"labels": {"tier": "db"}}})
    seen = "echo $(ls /config) $(cat /config/a /etc/passwd /all/news /about/labels 2>&1)"
    k8s.eventually(lambda: sh(k8s, "app", seen), lambda text: text == 'a script 21heretier="db"\n')
    assert sh(k8s, "app", "readlink /config/..data") != before


@pytest.mark.conformance("sig-storage", "An emptyDir is shared, bounded, and owned by the pod's group")
def test_scratch_space_is_shared_bounded_and_owned_by_the_group(k8s):
    filling = shell("main", "dd if=/dev/zero of=/disk/big bs=1M count=3; exec sleep 1000", volumeMounts=mounts("disk"))
    small = [{"name": "disk", "emptyDir": {"sizeLimit": "1Mi"}}]
    k8s.create(pod_of("full", filling, volumes=small, terminationGracePeriodSeconds=1))
    k8s.create(secret("login", password="hush"))
    volumes = [
        {"name": "disk", "emptyDir": {}},
        {"name": "memory", "emptyDir": {"medium": "Memory", "sizeLimit": "2Mi"}},
        {"name": "secret", "secret": {"secretName": "login", "defaultMode": 0o400}},
    ]
    used = [*mounts("disk", "memory", "secret"), {"name": "memory", "mountPath": "/part", "subPath": "deep/part"}]
    init = shell("init", "echo kept | tee /disk/file /part/file", volumeMounts=used)
    context = {"runAsUser": 1000, "fsGroup": 2000}
    k8s.create(
        pod_of("app", shell("main", volumeMounts=used), initContainers=[init], volumes=volumes, securityContext=context)
    )
    k8s.wait_ready("app")
    assert lines(
        k8s,
        "app",
        "cat /disk/file /memory/deep/part/file",
        "stat -Lc '%a %u %g' /disk /disk/file /memory /secret/password /var/run/secrets/*/*/token",
        "echo $(stat -fc %T /memory) $(($(stat -fc '%b * %S' /memory)))",
        "dd if=/dev/zero of=/memory/big bs=1M count=3 2>&1 | grep -o 'No space left'",
    ) == [
        *("kept", "kept"),
        *("2777 0 2000", "644 1000 2000", "3777 0 2000", "440 0 2000", "640 1000 2000"),
        *("tmpfs 2097152", "No space left"),
    ]
    status = in_phase(k8s, "full", "Failed")["status"]
    assert (status["reason"], status["message"]) == (
        "Evicted",
        'Usage of EmptyDir volume "disk" exceeds the limit "1Mi". ',
    )


@pytest.mark.conformance("sig-storage", "A subPath stays inside its volume, and a hostPath must be of its type")
def test_a_sub_path_cannot_leave_its_volume_and_a_host_path_must_be_of_its_type(k8s, tmp_path):
    volumes = [{"name": "disk", "emptyDir": {}}, {"name": "memory", "emptyDir": {"medium": "Memory"}}]
    links = shell("init", f"ln -s {tmp_path} /disk/out; ln -s .. /memory/out", volumeMounts=mounts("disk", "memory"))
    leaving = [
        shell(name, volumeMounts=[{"name": name, "mountPath": "/out", "subPath": "out/new"}])
        for name in ("disk", "memory")
    ]
    k8s.create(pod_of("app", *leaving, initContainers=[links], volumes=volumes))
    absent = [{"name": "host", "hostPath": {"path": str(tmp_path / "absent"), "type": "Directory"}}]
    k8s.create(pod_of("typed", shell("main", volumeMounts=mounts("host")), volumes=absent))
    k8s.wait("pods", "app", lambda pod: state(pod, "disk") == state(pod, "memory") == "CreateContainerConfigError")
    event(k8s, "typed", "FailedMount", "hostPath type check failed")
    assert not list(tmp_path.iterdir())


@pytest.mark.conformance("sig-storage", "A local volume keeps its data, and changes owner as the policy says")
def test_a_local_volume_keeps_its_data_and_changes_owner_as_the_policy_says(k8s, tmp_path):
    terms = [{"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": k8s.nodes()[:1]}]}]
    common, size = {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}, {"storage": "1Gi"}
    (data := tmp_path / "data").mkdir()
    (data / "old").touch()
    local = {"capacity": size, "local": {"path": str(data)}, "nodeAffinity": {"required": {"nodeSelectorTerms": terms}}}
    claim = {"resources": {"requests": size}, "volumeName": k8s.namespace}
    for kind, spec in (("PersistentVolume", local), ("PersistentVolumeClaim", claim)):
        k8s.create({"apiVersion": "v1", "kind": kind, "metadata": {"name": k8s.namespace}, "spec": common | spec})
    volumes = [
        {"name": "data", "persistentVolumeClaim": {"claimName": k8s.namespace}},
        {"name": "host", "hostPath": {"path": str(tmp_path / "made"), "type": "DirectoryOrCreate"}},
    ]

    def group_seen(name, policy):
        script = f"stat -c %g /data/old; chgrp 7 /data/old; echo {name} | tee -a /data/old >> /host/seen"
        main, context = shell("main", script, volumeMounts=mounts("data", "host")), {"fsGroup": 2000}
        context["fsGroupChangePolicy"] = policy
        k8s.create(pod_of(name, main, volumes=volumes, securityContext=context, restartPolicy="Never"))
        in_phase(k8s, name, "Succeeded")
        group = int(log(k8s, name))
        k8s.delete("pods", name)
        k8s.wait_gone("pods", name)
        return group

    policies = {"a": "OnRootMismatch", "b": "OnRootMismatch", "c": "Always"}
    assert [group_seen(*each) for each in policies.items()] == [2000, 7, 2000]
    assert (data / "old").read_text() == (tmp_path / "made/seen").read_text() == "a\nb\nc\n"
