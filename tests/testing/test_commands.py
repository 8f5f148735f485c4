import json
import subprocess
import sys

from kubette.cli import main
from tests.support.clusters import kubette_up
from tests.support.manifests import WIDGETS, config_map, deployment


def commands(capfd, *flags):
    def kubette(*words, code=0):
        assert main([*map(str, words), *flags]) == code, capfd.readouterr().err
        return capfd.readouterr()[code]

    return kubette


def test_apply_get_logs_history_and_delete(kit, tmp_path, capfd):
    kubette = commands(capfd, f"--kubeconfig={kit.kubeconfig}")
    kit.script(image="web", logs="listening")
    (tmp_path / "a.yaml").write_text(WIDGETS)
    (web := tmp_path / "web.json").write_text(json.dumps(deployment(replicas=1)))
    assert kubette("apply", "-f", tmp_path).splitlines()[2:] == ["widget/one created", "deployment/web created"]
    kit.settle()
    assert kubette("apply", "-f", web) == "deployment/web unchanged\n"
    assert kubette("get", "deploy").split()[:7] == ["NAME", "READY", "UP-TO-DATE", "AVAILABLE", "AGE", "web", "1/1"]
    assert kubette("get", "wg", "-A").split()[3:5] == ["shop", "one"]
    assert json.loads(kubette("get", "deployment", "web", "-o", "json"))["kind"] == "Deployment"
    assert kubette("logs", kubette("get", "pods", "-o", "name").strip()) == "listening\n"
    kit.patch("deployment/web", {"spec": {"replicas": 2}})
    changes = [line.split(None, 2)[1:] for line in kubette("history", "deployment/web").splitlines()]
    assert changes[1] == ["kubette", "created"]
    assert ["kubette", "spec.replicas: 1 -> 2"] in changes
    assert ["kube-controller-manager", "status.replicas: 1 -> 2"] in changes
    kit.expire_versions()
    assert "holds spec.replicas" in kubette("history", "deployment/web")
    assert "name each object" in kubette("delete", "pods", code=1)
    assert kubette("delete", "-f", web) == "deployment/web deleted\n"
    assert '"web" not found' in kubette("get", "deployment/web", code=1)


def test_the_commands_use_no_other_cluster(tmp_path, capfd, monkeypatch):
    other = {"kind": "Config", "clusters": [{"name": "other", "cluster": {"server": "https://127.0.0.1:1"}}]}
    (tmp_path / "config").write_text(json.dumps(other))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    assert "names no kubette cluster" in commands(capfd)("get", "pods", code=1)


def test_run_gives_a_command_a_cluster_and_returns_its_exit_code(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps(config_map("given")))
    kubette = [sys.executable, "-m", "kubette"]
    script = '"$@" get nodes,configmaps -o name; echo "$KUBECONFIG" > "$0"; exit 7'
    command = [*kubette, "run", "--nodes=2", "-f", tmp_path, "--", "sh", "-c", script, tmp_path / "used", *kubette]
    done = subprocess.run(command, capture_output=True, text=True, env={"XDG_DATA_HOME": str(tmp_path)})
    assert (done.returncode, done.stderr) == (7, "")
    assert done.stdout.split()[:3] == ["node/node-0", "node/node-1", "configmap/given"]
    assert not (tmp_path / (tmp_path / "used").read_text().strip()).parent.exists()


def test_a_data_directory_is_saved_and_restored(tmp_path, capfd):
    snapshot = commands(capfd, f"--data-dir={tmp_path / 'data'}")
    kubette = commands(capfd, f"--kubeconfig={tmp_path / 'kubeconfig'}")
    manifest, saved = tmp_path / "a.json", tmp_path / "saved"

    def write(value):
        manifest.write_text(json.dumps(config_map("a", value=value)))
        kubette("apply", "-f", manifest)

    with kubette_up(tmp_path, "--api-only"):
        write("first")
        snapshot("snapshot", "save", saved)
        write("second")
        second = json.loads(kubette("get", "cm/a", "-o", "json"))
        assert "kubette down" in snapshot("snapshot", "restore", saved, code=1)
    assert "not a kubette snapshot" in snapshot("snapshot", "restore", manifest, code=1)
    snapshot("snapshot", "restore", saved)
    with kubette_up(tmp_path, "--api-only"):
        restored = json.loads(kubette("get", "cm/a", "-o", "json"))
    assert restored["data"] == {"value": "first"}
    assert int(restored["metadata"]["resourceVersion"]) > int(second["metadata"]["resourceVersion"])
