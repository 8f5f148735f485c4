import json
import re

import pytest

from kubette.api.ids import POD_TEMPLATES, RESOURCE_CLAIMS
from kubette.api.objects import Key
from kubette.api.status import NotFound
from kubette.base.errors import UserError
from kubette.base.features import enabled_gates, gate_table
from tests.support.clusters import local_cluster
from tests.support.programs import ROOT

SOURCE = ROOT / "src/kubette"


def template(name, **spec):
    container = {"name": "c", "image": "i", **spec.pop("container", {})}
    return {
        "metadata": {"name": name, "namespace": "default"},
        "template": {"spec": {"containers": [container], **spec}},
    }


def test_defaults_follow_the_emulated_version():
    assert "PodLevelResources" in enabled_gates({}) - enabled_gates({}, "1.33")
    assert "SidecarContainers" not in enabled_gates({"SidecarContainers": False}, "1.32")
    assert "EnvFiles" in enabled_gates({"AllAlpha": True}) - enabled_gates({"AllAlpha": True, "EnvFiles": False})
    with pytest.raises(UserError, match="does not exist yet"):
        enabled_gates({"EnvFiles": True}, "1.33")


def test_the_table_names_real_fields_and_marks_the_gates_that_code_reads():
    types = json.loads((SOURCE / "schema/builtin.json").read_text())["types"]
    known = {(name.rpartition(".")[2], field) for name, entry in types.items() for field in entry.get("fields", ())}
    assert {field for gate in gate_table().values() for field in gate.fields} - known == set()
    lines = (line for path in SOURCE.rglob("*.py") for line in path.read_text().splitlines() if "gates" in line)
    read = {word for line in lines for word in re.findall(r'"(\w+)"', line)} & gate_table().keys()
    assert read == {name for name, gate in gate_table().items() if gate.changes_behaviour}


async def test_a_guarded_field_is_dropped_unless_the_stored_object_uses_it(start_cluster, tmp_path):
    options = {"api_only": True, "data_dir": tmp_path / "data"}
    async with local_cluster(tmp_path, feature_gates={"HostnameOverride": True}, **options) as before:
        await before.client.create(POD_TEMPLATES, template("old", hostnameOverride="first"))
    client = (await start_cluster(**options)).client
    created = await client.create(POD_TEMPLATES, template("new", hostnameOverride="first"))
    assert "hostnameOverride" not in created["template"]["spec"]
    change = {"template": {"spec": {"hostnameOverride": "second"}}}
    patched = [await client.patch(POD_TEMPLATES, Key("default", name), change) for name in ("old", "new")]
    assert [each["template"]["spec"].get("hostnameOverride") for each in patched] == ["second", None]


async def test_an_image_volume_is_dropped_with_its_mounts(api):
    mounts, volumes = [{"name": "v", "mountPath": "/v"}], [{"name": "v", "image": {"reference": "i"}}]
    created = await api.client.create(POD_TEMPLATES, template("t", volumes=volumes, container={"volumeMounts": mounts}))
    spec = created["template"]["spec"]
    assert ("volumes" in spec, "volumeMounts" in spec["containers"][0]) == (False, False)


async def test_a_guarded_resource_is_not_served(start_cluster):
    older = await start_cluster(emulated_version="1.33")
    with pytest.raises(NotFound):
        await older.client.list(RESOURCE_CLAIMS)
