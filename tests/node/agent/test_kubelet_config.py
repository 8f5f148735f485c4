import json

import pytest

from kubette.base.errors import UserError
from kubette.node.kubelet_config import KubeletConfig, read_kubelet_config, with_defaults

HEAD = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"


@pytest.fixture
def read(tmp_path):
    def read(text, **saved_as):
        (path := tmp_path / "kubelet.yaml").write_text(text, **saved_as)
        return read_kubelet_config(path)

    return read


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("maxPods: many", "line 3: maxPods: .* must be a whole number"),
        ("\nmaxPods: -1", "line 4: maxPods: .* greater than or equal to 0"),
        ("kubeReserved:\n  cpu: 1m\n  memory: lots", "line 5: kubeReserved.memory: .* must be a quantity"),
        ("kubeReserved: [1]", "line 3: kubeReserved: .* must be a map"),
        ("evictionHard:\n  memory.free: 1Gi", r"line 4: evictionHard\[memory.free\]: Unsupported value"),
        ("evictionHard:\n  nodefs.available: 101%", "line 4: .* from 0% to 100%"),
        ("evictionSoft:\n  memory.available: 1Gi", "line 4: .* needs an entry in evictionSoftGracePeriod"),
        ("imageMinimumGCAge: 2 minutes", "line 3: .* must be a duration"),
        ("imageGCHighThresholdPercent: 70", "line 3: .* greater than imageGCLowThresholdPercent, which is 80"),
        ("maxPods: [", "line 4"),
        ("---\nmaxPods: 1", "must hold one document"),
    ],
)
def test_an_error_names_the_file_the_line_and_the_cause(read, text, complaint):
    with pytest.raises(UserError, match=f"kubelet.yaml.*{complaint}"):
        read(f"{HEAD}{text}\n")


def test_another_kind_or_a_missing_file_is_refused(read, tmp_path):
    with pytest.raises(UserError, match=r"line 2: kind: Unsupported"):
        read(HEAD.replace("Kubelet", "KubeProxy"))
    with pytest.raises(UserError, match=r"absent\.yaml: No such file"):
        read_kubelet_config(tmp_path / "absent.yaml")


def test_what_is_ignored_is_named(read, caplog):
    assert read(f"{HEAD}cgroupDriver: systemd\nkubeReserved: {{pid: '9', cpu: '1'}}").kube_reserved.cpu == "1"
    assert "these fields are ignored: cgroupDriver, kubeReserved.pid" in caplog.text


def test_json_and_a_file_from_windows_read_like_a_clean_one(read):
    fields = dict(line.split(": ") for line in HEAD.splitlines()) | {"maxPods": 7}
    assert read(json.dumps(fields, indent="\t")) == KubeletConfig(max_pods=7)
    assert read(f"---\n{HEAD}maxPods: 7\n---\n", encoding="utf-8-sig", newline="\r\n") == KubeletConfig(max_pods=7)


def test_given_thresholds_replace_the_defaults_unless_merged(read):
    def hard(text, is_real=True):
        return with_defaults(read(HEAD + text), is_real=is_real).eviction_hard

    defaults, given = {"memory.available": "100Mi", "nodefs.available": "100Mi"}, "evictionHard: {pid.available: 5%}\n"
    assert (hard(""), hard("", is_real=False), hard("evictionHard: {}")) == (defaults, {}, {})
    assert hard(given) == {"pid.available": "5%"}
    assert hard(f"{given}mergeDefaultEvictionSettings: true") == defaults | {"pid.available": "5%"}


def test_the_zeros_that_kubeadm_writes_stand_for_the_defaults(read):
    zeros = read(f"{HEAD}evictionPressureTransitionPeriod: 0s\nimageMinimumGCAge: 0s\nmaxPods: 0")
    assert with_defaults(zeros, is_real=True) == with_defaults(KubeletConfig(), is_real=True)
