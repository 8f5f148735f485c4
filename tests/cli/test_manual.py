"""The manual's snippets and links. Those of docs/testing.md run in tests/testing."""

import os
import re
import shlex
import subprocess
import sys

import pytest

from kubette.admission import chain
from kubette.api.ids import CONFIG_MAPS, LEASES, NODES, PODS
from kubette.api.objects import Key
from kubette.api.status import Forbidden, Invalid
from kubette.base.tasks import Tasks
from kubette.cli.arguments import parse
from kubette.cluster.running import ADMIN
from kubette.kinds import coordination
from kubette.scheduler import configuration
from tests.support.clusters import local_cluster
from tests.support.programs import ROOT, require

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
# A block with one of these needs real containers, other machines, much time, or something that the reader fills in.
NEEDS_MORE = re.compile(r"sudo |etcd://|curl |make |--nodes \d{3}|\bPOD\b|\bNAME\b")
# So that they can run beside other clusters, with no image, and go on after an `up` in the foreground.
PRELUDE = """
pip() { :; }
kubette() {
    if [ "$1" = up ]; then set -- "$@" --runtime=simulated --port=0 --detach; fi
    "$0" -m kubette "$@"
}
trap 'for lock in $(find . -name pid); do kubette down --data-dir "${lock%/*}"; done' EXIT
"""


def blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", page.read_text(encoding="utf-8"))


def run_python(page):
    exec("\n".join(blocks(page, "python")), names := {"__name__": "manual"})
    return names


def test_each_use_of_the_command_parses():
    shell = "\n".join(block for page in PAGES for block in blocks(page, "sh")).replace("\\\n", "")
    uses = re.findall(r"(?m)(?:^|sudo |&& )kubette ([^&\n]*)", shell)
    assert len(uses) > 15
    for use in uses:
        assert parse(shlex.split(use, comments=True)).place


RUNNABLE = [
    pytest.param(block, id=f"{page.name}-{number}")
    for page in PAGES
    for number, block in enumerate(blocks(page, "sh"))
    if not NEEDS_MORE.search(block)
]


@pytest.mark.parametrize("block", RUNNABLE)
def test_a_shell_snippet_runs(block, tmp_path):
    require("kubectl")
    environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
    command = [require("bash"), "-ec", PRELUDE + block, sys.executable]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_readmes_test():
    require("kubectl")
    [test] = [value for name, value in run_python(ROOT / "README.md").items() if name.startswith("test_")]
    test()


async def test_what_the_architecture_adds(tmp_path, monkeypatch):
    added = run_python(ROOT / "docs/architecture.md")
    monkeypatch.setattr(coordination, "LEASE", added["LEASE"])
    monkeypatch.setattr(chain, "PLUGINS", (*chain.PLUGINS, added["NoLatestTag"]))
    monkeypatch.setattr(configuration, "PLUGINS", (*configuration.PLUGINS, added["KeepSpares"]))

    def named(**more):
        return {"metadata": {"name": "a", "namespace": "default", "labels": {"scratch": ""}}, **more}

    async with local_cluster(tmp_path) as cluster, Tasks() as tasks:
        client, key = cluster.client, Key("default", "a")
        with pytest.raises(Invalid, match="greater than 0"):
            await client.create(LEASES, named(spec={"leaseDurationSeconds": -1}))
        with pytest.raises(Forbidden, match="must name a version"):
            await client.create(PODS, named(spec={"containers": [{"name": "c", "image": "web:latest"}]}))

        await client.patch(NODES, Key("", "node-0"), {"metadata": {"labels": {"spare": ""}}})
        await client.create(PODS, named(spec={"containers": [{"name": "c", "image": "web:1"}]}))
        added["ScratchCleaner"](cluster.running.plane.context(ADMIN, "manual", tasks)).start()
        await client.create(CONFIG_MAPS, named())
        await cluster.advance(3590)
        assert "kept as spares" in (await client.find(PODS, key))["status"]["conditions"][0]["message"]
        assert await client.find(CONFIG_MAPS, key)
        await cluster.advance(20)
        assert not await client.find(CONFIG_MAPS, key)


def test_links_lead_somewhere():
    def anchors(page):
        headings = re.findall(r"(?m)^#+ (.*)", page.read_text(encoding="utf-8"))
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text(encoding="utf-8")):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []
