import json
import os
import shlex
import subprocess
import sys

import pytest

from kubette.cli import main
from kubette.cli.arguments import build_parser, parse
from kubette.cli.commands import KUBETTE, Group
from tests.support.clusters import kubette_up, wait_until
from tests.support.programs import ROOT, require


def command_names(what=KUBETTE, names=()):
    yield names
    for name, each in what.commands.items() if isinstance(what, Group) else ():
        yield from command_names(each, (*names, name))


@pytest.mark.parametrize("names", list(command_names()), ids=" ".join)
def test_help_has_examples_that_parse_and_the_manual_has_every_flag(names):
    parser, manual = build_parser(names), (ROOT / "docs/command.md").read_text()
    examples = parser.format_help().partition("examples:\n")[2].splitlines()
    assert examples
    for example in examples:
        assert parse(shlex.split(example.partition(">")[0], comments=True)[1:]).place
    for action in parser.arguments:
        assert [flag for flag in action.option_strings if flag not in manual] == []


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("statsu", "Did you mean status?"),
        ("start", "Did you mean up?"),
        ("version", "Did you mean --version?"),
        ("-v up", "Flags go after the command"),
        ("image ls", "Did you mean list?"),
        ("up --nodse=3", "Did you mean --nodes?"),
        ("up -d", "Did you mean --detach?"),
        ("up 3", "See `kubette up --help`"),
        ("", "examples:"),
    ],
)
def test_a_mistyped_line_gets_advice(line, advice, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(line.split())
    assert advice in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "offers"),
    [
        (["s"], ["status", "snapshot"]),
        (["image", "l"], ["load", "list"]),
        (["up", "--det"], ["--detach"]),
        (["up", "--runtime", ""], ["auto", "oci", "cri", "simulated"]),
        (["up", "--runtime", "=", "o"], ["oci"]),
        (["up", "--runtime=o"], ["--runtime=oci"]),
        (["completion", "z"], ["zsh"]),
        (["apply", "-f", ""], []),
        (["run", "--", "ls", "-"], []),
    ],
)
def test_completion(words, offers, capsys):
    assert main(["__complete", *words]) == 0
    assert [line.split("\t")[0] for line in capsys.readouterr().out.splitlines()] == offers


def test_the_script_for_bash(capsys):
    main(["completion", "bash"])
    typed = 'COMP_WORDS=(kubette get --out); COMP_CWORD=2; _kubette kubette; echo "${COMPREPLY[@]}"'
    script = f'kubette() {{ "$0" -m kubette "$@"; }}\n{capsys.readouterr().out}\n{typed}'
    assert subprocess.check_output([require("bash"), "-c", script, sys.executable], text=True) == "--output\n"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    flags = ("--runtime=simulated", "--nodes=2", "-v", "--log-format=json")
    with kubette_up(tmp_path_factory.mktemp("command"), *flags) as process:
        yield process


@pytest.fixture
def kubette(cluster, capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*words):
        code = main([*words, f"--kubeconfig={cluster.kubeconfig}"])
        return code, "".join(capfd.readouterr())

    return run


def test_status(kubette):
    code, text = kubette("status", "-o", "json")
    report = json.loads(text)
    assert (code, report["healthy"], set(report["components"].values())) == (0, True, {"ok"})
    assert [(node["name"], node["runtime"]) for node in report["nodes"]] == [(f"node-{n}", "simulated") for n in (0, 1)]
    assert 100 < report["store"]["objects"] < report["store"]["objectBytes"] < report["store"]["fileBytes"]
    assert ["node-1", "Ready", "simulated"] in [line.split()[:3] for line in kubette("status")[1].splitlines()]


def test_json_logs(cluster):
    wait_until(lambda: "kubette is ready" in cluster.log.read_text())
    lines = map(json.loads, cluster.log.read_text().partition("kubette is ready")[0].splitlines())
    assert any(line["level"] == "info" and line["message"].startswith("serving at https://") for line in lines)


MANIFEST = """\
# Größe
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: first}}
---
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Pod
    metadata: {name: huge}
    spec:
      containers:
        - {name: first, image: web}
        - name: main
          image: web
          resources: {requests: {cpu: 999}}
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(
    ("right", "wrong", "said"),
    [
        ("  resources", "  resource", "line 16: .spec.containers"),
        ("name: main", "name: Main", 'line 14: Pod "huge" is invalid'),
        ("kind: Pod", "kind: Pods", "line 9: the cluster serves no kind Pods in v1. Is it Pod in v1?"),
        ("{name: huge}", "{}", "line 8: a Pod has no metadata.name"),
        ("    spec", "\tspec", "line 11: "),
    ],
)
def test_a_mistake_in_a_manifest_has_its_file_and_line(kubette, tmp_path, right, wrong, said, encoding):
    (tmp_path / "a.yaml").write_text(MANIFEST.replace(right, wrong), encoding, newline="\r\n")
    code, text = kubette("apply", "-f", ".")
    assert code == 1 and f"kubette: a.yaml: {said}" in text


def test_logs_says_why_there_are_none(cluster, kubette, tmp_path):
    (tmp_path / "a.yaml").write_text(MANIFEST.replace("huge", "waiting"), "utf-8")
    assert kubette("apply", "-f", "a.yaml")[0] == 0
    cluster.kubectl("wait", "pod/waiting", "--for=condition=PodScheduled=False")
    assert "on no node: 0/2 nodes are available: 2 Insufficient cpu" in kubette("logs", "waiting", "-c", "main")[1]


def test_a_snapshot_replaces_a_damaged_database_which_is_kept(cluster, tmp_path):
    data, saved = tmp_path / "data", str(tmp_path / "saved")
    assert main(["snapshot", "save", saved, f"--data-dir={cluster.kubeconfig.parent / 'data'}"]) == 0
    data.mkdir()
    (data / "state.db").write_bytes(junk := os.urandom(8192))
    assert main(["snapshot", "restore", saved, f"--data-dir={data}"]) == 0
    assert [path.read_bytes() for path in data.glob("damaged-*/state.db")] == [junk]
    assert main(["snapshot", "save", f"{saved}2", f"--data-dir={data}"]) == 0
    before, after = (json.loads((tmp_path / name).read_bytes()) for name in ("saved", "saved2"))
    assert len(after["objects"]) == len(before["objects"])
    assert after["revision"] > before["revision"] + 10**9
