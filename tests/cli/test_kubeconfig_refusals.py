import pytest

from kubette.base.errors import UserError
from kubette.cluster.kubeconfig import read_kubeconfig


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("kind: config", "its kind is 'config', not 'Config'"),
        ("users: {me: {}}", "users must be a list"),
        ("contexts: [work]", "contexts must be a list"),
        ("- a list", "it has no kind"),
        ("kind: Config\n---\nkind: Config", "several documents"),
    ],
)
def test_the_refusal_of_a_kubeconfig_names_the_file_and_the_cause(tmp_path, text, cause):
    (path := tmp_path / "config").write_text(text)
    with pytest.raises(UserError, match=cause) as refusal:
        read_kubeconfig(path)
    assert str(path) in str(refusal.value)
