"""Profiles, from a KubeSchedulerConfiguration."""

from collections.abc import Iterator
from pathlib import Path

from kubette.api.checks import at_least, between, each, fields, one_of, required, unique
from kubette.api.fields import Field
from kubette.api.objects import Object, dig
from kubette.control.reconciler import Context
from kubette.scheduler.framework import Plugin
from kubette.scheduler.placement import Profile
from kubette.scheduler.plugins.devices import DynamicResources
from kubette.scheduler.plugins.features import NodeDeclaredFeatures
from kubette.scheduler.plugins.nodes import ImageLocality, NodeAffinity, NodePorts, NodeUnschedulable, TaintToleration
from kubette.scheduler.plugins.pod_affinity import InterPodAffinity
from kubette.scheduler.plugins.resources import NodeResourcesBalancedAllocation, NodeResourcesFit
from kubette.scheduler.plugins.spread import PodTopologySpread
from kubette.scheduler.plugins.volumes import NodeVolumeLimits, VolumeRestrictions, VolumeZone
from kubette.scheduler.plugins.volumes_binding import VolumeBinding
from kubette.scheduler.state import ClusterState
from kubette.schema.config_files import read_file
from kubette.schema.model import Schema
from kubette.schema.shapes import shape

PLUGINS: tuple[type[Plugin], ...] = (
    NodeUnschedulable,
    TaintToleration,
    NodeAffinity,
    NodeDeclaredFeatures,
    NodePorts,
    NodeResourcesFit,
    VolumeRestrictions,
    NodeVolumeLimits,
    VolumeBinding,
    VolumeZone,
    PodTopologySpread,
    InterPodAffinity,
    DynamicResources,
    NodeResourcesBalancedAllocation,
    ImageLocality,
)
DEFAULT_SCHEDULER = "default-scheduler"

_BY_NAME = {plugin.name: plugin for plugin in PLUGINS}
# What upstream has plugins for, and the scheduler here does itself.
_BUILT_IN = ("SchedulingGates", "PrioritySort", "NodeName", "DefaultPreemption", "DefaultBinder")
_NAMES = (*_BY_NAME, *_BUILT_IN)
_POINTS = ("multiPoint", "preEnqueue", "filter", "postFilter", "score")
_PLUGIN_SET = fields(
    enabled=each(fields(name=required(one_of(*_NAMES)), weight=at_least(0))), disabled=each(fields(name=required()))
)


def _plugin_config(entry: Field) -> None:
    if plugin := _BY_NAME.get(entry["name"].value):
        plugin.valid_arguments(entry["args"])


def _told_apart(profiles: Field) -> None:
    if len(profiles.value) > 1:
        each(fields(schedulerName=required(detail="each of several profiles needs a name")))(profiles)


_PROFILE = fields(
    percentageOfNodesToScore=between(0, 100),
    plugins=fields(**dict.fromkeys(_POINTS, _PLUGIN_SET)),
    pluginConfig=(unique("name"), each(fields(_plugin_config, name=required(one_of(*_NAMES))))),
)
_CONFIGURATION = fields(
    apiVersion=required(one_of("kubescheduler.config.k8s.io/v1")),
    kind=required(one_of("KubeSchedulerConfiguration")),
    percentageOfNodesToScore=between(0, 100),
    profiles=(_told_apart, unique("schedulerName"), each(_PROFILE)),
)


def _schema() -> Schema:
    typed = {"apiVersion": str, "kind": str}
    arguments = typed | {name: value for plugin in PLUGINS for name, value in plugin.arguments.items()}
    profile = {
        "schedulerName": str,
        "percentageOfNodesToScore": int,
        "plugins": {
            point: {"enabled": [{"name": str, "weight": int}], "disabled": [{"name": str}]} for point in _POINTS
        },
        "pluginConfig": [{"name": str, "args": arguments}],
    }
    return shape({**typed, "percentageOfNodesToScore": int, "profiles": [profile]})


def read_configuration(path: Path) -> Object:
    return read_file(path, "scheduler configuration", _schema(), _CONFIGURATION, _misplaced_arguments)


def _misplaced_arguments(root: Field) -> Iterator[str]:
    """Those that only another plugin has."""
    for entry in (entry for profile in root["profiles"] for entry in profile["pluginConfig"]):
        known = {"apiVersion", "kind", *_BY_NAME.get(entry["name"].value, Plugin).arguments}
        yield from (entry["args"][name].path for name in entry["args"].value or () if name not in known)


def build_profiles(configuration: Object, context: Context, cluster: ClusterState) -> dict[str, Profile]:
    percentage = configuration.get("percentageOfNodesToScore", 0)
    return {
        profile.get("schedulerName") or DEFAULT_SCHEDULER: _profile(profile, percentage, context, cluster)
        for profile in configuration.get("profiles") or [{}]
    }


def _profile(profile: Object, percentage: int, context: Context, cluster: ClusterState) -> Profile:
    args = {entry["name"]: entry.get("args") or {} for entry in profile.get("pluginConfig", ())}
    defaults = {plugin.name: plugin.weight for plugin in PLUGINS} | dict.fromkeys(_BUILT_IN, 1)
    everywhere = _amended(defaults, dig(profile, "plugins", "multiPoint"))
    at = {point: _amended(everywhere, dig(profile, "plugins", point)) for point in _POINTS}
    used = [plugin for plugin in PLUGINS if plugin.name in at["filter"] | at["score"]]
    plugins = [plugin(context, cluster, args.get(plugin.name, {})) for plugin in used]
    return Profile(
        cluster,
        [plugin for plugin in plugins if plugin.name in at["filter"]],
        [(plugin, at["score"][plugin.name]) for plugin in plugins if plugin.name in at["score"]],
        preempts="DefaultPreemption" in at["postFilter"],
        heeds_gates="SchedulingGates" in at["preEnqueue"],
        percentage=profile.get("percentageOfNodesToScore", percentage),
    )


def _amended(weights: dict[str, int], changes: Object | None) -> dict[str, int]:
    disabled = {entry["name"] for entry in dig(changes, "disabled", default=())}
    kept = {name: weight for name, weight in weights.items() if not disabled & {name, "*"}}
    return kept | {entry["name"]: entry.get("weight") or 1 for entry in dig(changes, "enabled", default=())}
