import pytest
from aiohttp import web

from kubette.api.ids import CUSTOM_RESOURCE_DEFINITIONS as CRDS
from kubette.api.objects import Key
from kubette.api.request import Request
from kubette.api.status import ApiError
from tests.support.custom import THINGS, definition, install, thing, version, webhook

A, THINGS_V2, NUMBER = Key("default", "a"), THINGS._replace(version="v2"), {"type": "integer"}
V1 = version("v1", {"metres": NUMBER})
V2 = version("v2", {"centimetres": NUMBER}, selectableFields=[{"jsonPath": ".centimetres"}])


class Converter:
    def __init__(self):
        self.spoil = lambda response: None

    async def __call__(self, http):
        review = await http.json()
        request = review.pop("request")
        for obj in request["objects"]:
            obj["apiVersion"] = request["desiredAPIVersion"]
            obj["metadata"] |= {"labels": {"converted": "yes"}, "generation": 99}
            if "metres" in obj:
                obj["centimetres"] = obj["metres"] * 100
            else:
                obj["metres"] = obj["centimetres"] // 100
        response = {"uid": request["uid"], "result": {"status": "Success"}, "convertedObjects": request["objects"]}
        self.spoil(response)
        return web.json_response(review | {"response": response})


@pytest.fixture
async def converter(api):
    async with webhook(handler := Converter()) as (port, bundle):
        config = {"url": f"https://127.0.0.1:{port}/convert", "caBundle": bundle}
        hook = {"clientConfig": config, "conversionReviewVersions": ["v1"]}
        handler.conversion = {"strategy": "Webhook", "webhook": hook}
        await install(api, definition(V1, V2, conversion=handler.conversion))
        yield handler


async def test_without_a_webhook_versions_differ_only_in_name_and_schema(api):
    old = version("v1beta1", {"metres": NUMBER, "feet": NUMBER}, deprecated=True)
    await install(api, definition(V1, old))
    request = Request(
        "create", THINGS._replace(version="v1beta1"), "default", body=thing(at="v1beta1", metres=1, feet=3)
    )
    created = (await api.client.send(request)).document.decode()
    assert (created["apiVersion"], "feet" in created) == ("example.com/v1beta1", False)
    assert request.warnings == ["example.com/v1beta1 Thing is deprecated; use example.com/v1 Thing"]
    assert (await api.client.get(THINGS, A))["metres"] == 1


async def test_a_webhook_converts_all_but_the_servers_metadata(api, converter):
    await api.client.create(THINGS_V2, thing(at="v2", centimetres=200))
    stored = await api.client.get(THINGS, A)
    assert (stored["metres"], "centimetres" in stored) == (2, False)
    assert (stored["metadata"]["labels"], stored["metadata"]["generation"]) == ({"converted": "yes"}, 1)


async def test_field_selectors_read_the_version_that_is_asked_for(api, converter):
    watch = await api.client.watch(THINGS_V2, fields="centimetres=200")
    await api.client.create(THINGS, thing("b", metres=1))
    await api.client.create(THINGS, thing(metres=2))
    assert [each["metadata"]["name"] for each in await api.client.list(THINGS_V2, fields="centimetres=200")] == ["a"]
    await api.client.patch(THINGS, A, {"metres": 3})
    events = [(event.type, event.document.decode()["centimetres"]) for event in await watch.next()]
    watch.close()
    assert events == [("ADDED", 200), ("DELETED", 200)]


async def test_an_update_that_changes_nothing_migrates_an_object(api, converter):
    await api.client.create(THINGS, thing(metres=2))
    await install(api, definition(V1 | {"storage": False}, V2 | {"storage": True}, conversion=converter.conversion))
    await api.client.update(THINGS_V2, await api.client.get(THINGS_V2, A))
    await api.client.patch(CRDS, Key("", "things.example.com"), {"status": {"storedVersions": ["v2"]}}, "status")
    await install(api, definition(V2 | {"storage": True}))
    assert (await api.client.get(THINGS_V2, A))["centimetres"] == 200


async def test_nonsense_from_a_webhook_is_a_clear_error(api, converter):
    await api.client.create(THINGS, thing(metres=2))
    for converter.spoil, message in [
        (lambda response: response.update(uid="other"), "response.uid"),
        (lambda response: response.update(result={"status": "Failed", "message": "no tape"}), "no tape"),
        (lambda response: response.update(convertedObjects=7), "returned 0 objects, expected 1"),
        (lambda response: response.update(convertedObjects=[None]), "apiVersion"),
        (lambda response: response["convertedObjects"][0]["metadata"].update(name="b"), "metadata.name"),
        (lambda response: response["convertedObjects"][0]["metadata"].update(labels={"a": "?"}), "metadata.labels"),
    ]:
        with pytest.raises(ApiError, match=f"conversion webhook for example.com/v1, Kind=Thing failed: .*{message}"):
            await api.client.get(THINGS_V2, A)
    assert (await api.client.get(THINGS, A))["metres"] == 2
