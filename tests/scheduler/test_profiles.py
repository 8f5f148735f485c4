"""The KubeSchedulerConfiguration file."""

import asyncio
import subprocess

import pytest

from kubette.api.ids import EVENTS, PRIORITY_CLASSES
from kubette.api.objects import is_terminating
from kubette.base.errors import UserError
from kubette.rules.affinity import PREFERRED, REQUIRED
from kubette.scheduler.configuration import read_configuration
from tests.support.pods import run_pod
from tests.support.programs import require


def configured(plugin, **args):
    return {"pluginConfig": [{"name": plugin, "args": args}]}


def labelled(key):
    return {"matchExpressions": [{"key": key, "operator": "Exists"}]}


async def test_each_profile_takes_its_own_pods_with_its_own_plugins(start_scene):
    reckless = {"schedulerName": "reckless", "plugins": {"filter": {"disabled": [{"name": "NodeResourcesFit"}]}}}
    confined = configured("NodeAffinity", addedAffinity={REQUIRED: {"nodeSelectorTerms": [labelled("gpu")]}})
    scene = await start_scene(reckless, confined | {"schedulerName": "confined"})
    await scene.node("plain", cpu="64")
    await scene.node("gpu", {"gpu": ""})
    assert await scene.favourites(schedulerName="confined") == {"gpu"}
    assert not await scene.pod("large", requests={"cpu": 100}, schedulerName="confined")
    assert await scene.pod("forced", requests={"cpu": 100}, schedulerName="reckless")
    await scene.pod("usual")
    assert "conditions" not in (await scene.get("usual"))["status"]
    [event] = await scene.client.list(EVENTS, fields="involvedObject.name=forced")
    assert event["reportingComponent"] == "reckless"


@pytest.mark.parametrize(("weight", "node"), [(1, "liked"), (100, "roomy")])
async def test_a_weight_decides_between_plugins(start_scene, weight, node):
    scene = await start_scene(
        {"plugins": {"multiPoint": {"enabled": [{"name": "NodeResourcesFit", "weight": weight}]}}}
    )
    await scene.node("liked", {"liked": ""})
    await scene.node("roomy", cpu="64", memory="64Gi")
    affinity = {"nodeAffinity": {PREFERRED: [{"weight": 1, "preference": labelled("liked")}]}}
    assert await scene.favourites(requests={"cpu": 2}, affinity=affinity) == {node}


async def test_preemption_can_be_turned_off(start_scene):
    scene = await start_scene({"plugins": {"postFilter": {"disabled": [{"name": "*"}]}}})
    await scene.client.create(PRIORITY_CLASSES, {"metadata": {"name": "high"}, "value": 10})
    await scene.node("a", pods="1")
    await scene.pod("low")
    await scene.pod("high", priorityClassName="high")
    assert await scene.complaint("high") == "0/1 nodes are available: 1 Too many pods."
    assert not is_terminating(await scene.get("low"))


def strategy(**fields):
    return configured("NodeResourcesFit", scoringStrategy=fields)


SPREAD = {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}
ARGS = "profiles[0].pluginConfig[0].args"


@pytest.mark.parametrize(
    ("content", "field"),
    [
        ({"kind": "Config"}, "kind"),
        ({"apiVersion": "kubescheduler.config.k8s.io/v1beta3"}, "apiVersion"),
        ({"percentageOfNodesToScore": 101}, "percentageOfNodesToScore"),
        ({"percentageOfNodesToScore": "half"}, "percentageOfNodesToScore"),
        ({"profiles": {"schedulerName": "a"}}, "profiles"),
        ({"profiles": [{"schedulerName": "a"}, {"schedulerName": "a"}]}, "profiles[1]"),
        ({"profiles": [{"schedulerName": "default-scheduler"}, {}]}, "profiles[1].schedulerName"),
        ({"profiles": [{"plugins": {"score": {"enabled": [{"name": "Mine"}]}}}]}, "plugins.score.enabled[0].name"),
        ({"profiles": [strategy(type="Fullest")]}, f"{ARGS}.scoringStrategy.type"),
        ({"profiles": [strategy(type="RequestedToCapacityRatio")]}, "scoringStrategy.requestedToCapacityRatio"),
        ({"profiles": [configured("PodTopologySpread", defaultConstraints=[SPREAD])]}, f"{ARGS}.defaultingType"),
    ],
)
def test_an_error_names_the_file_and_the_field(configuration_file, content, field):
    path = configuration_file(**content)
    with pytest.raises(UserError) as refusal:
        read_configuration(path)
    assert str(path) in str(refusal.value)
    assert field in str(refusal.value).replace(str(path), "")


def test_what_is_ignored_is_named(configuration_file, caplog):
    misplaced = configured("NodeResourcesFit", resources=[{"name": "cpu"}])
    read_configuration(configuration_file(extenders=[{"urlPrefix": "https://extender.invalid"}], profiles=[misplaced]))
    assert f"these fields are ignored: extenders, {ARGS}.resources" in caplog.text


def test_a_file_from_windows_reads_like_a_clean_one(configuration_file):
    path = configuration_file(profiles=[strategy(type="MostAllocated")])
    clean = read_configuration(path)
    path.write_text(f"---\n{path.read_text()}---\n", encoding="utf-8-sig", newline="\r\n")
    assert read_configuration(path) == clean


async def test_the_defaults_that_upstream_writes_out_can_be_used(start_cluster, api, tmp_path):
    path = tmp_path / "defaults.yaml"
    flags = [f"--kubeconfig={api.kubeconfig}", "--secure-port=0", f"--write-config-to={path}"]
    await asyncio.to_thread(
        subprocess.run, [require("kube-scheduler"), *flags], check=True, capture_output=True, timeout=60
    )
    cluster = await start_cluster(scheduler_config=path)
    assert (await run_pod(cluster, nodeName="")).ready
