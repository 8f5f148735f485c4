"""Objects of dynamic resource allocation."""

DRIVER = "gpu.example.test"


def _object(kind, name, spec):
    return {"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def selectors(*expressions):
    return [{"cel": {"expression": expression}} for expression in expressions]


def device_class(name, driver=DRIVER, **spec):
    return _object("DeviceClass", name, {"selectors": selectors(f"device.driver == '{driver}'"), **spec})


def device(name, memory="1Gi", **attributes):
    def typed(key, value):
        return {"version" if key == "firmware" else {bool: "bool", int: "int", str: "string"}[type(value)]: value}

    typed_attributes = {key: typed(key, value) for key, value in attributes.items()}
    return {"name": name, "attributes": typed_attributes, "capacity": {"memory": {"value": memory}}}


def resource_slice(name, devices, driver=DRIVER, pool=None, generation=1, slices=1, **place):
    pool = {"name": pool or name, "generation": generation, "resourceSliceCount": slices}
    return _object("ResourceSlice", name, {"driver": driver, "pool": pool, "devices": devices, **place})


def wish(class_name, *expressions, **more):
    return {"deviceClassName": class_name, "selectors": selectors(*expressions), **more}


def claim(name, requests, **more):
    """`requests` maps each name to a wish, or to a dict of alternatives."""

    def request(name, wanted):
        if "deviceClassName" in wanted:
            return {"name": name, "exactly": wanted}
        return {"name": name, "firstAvailable": [{"name": key, **each} for key, each in wanted.items()]}

    return _object(
        "ResourceClaim", name, {"devices": {"requests": [request(*each) for each in requests.items()], **more}}
    )


def template(name, requests, metadata=None):
    return _object("ResourceClaimTemplate", name, {"metadata": metadata, "spec": claim(name, requests)["spec"]})


def using(*names, field="resourceClaimName"):
    """For a pod's spec."""
    return {"resourceClaims": [{"name": name, field: name} for name in names]}


def given(found):
    results = found["status"]["allocation"]["devices"]["results"]
    return [(each["request"], each["device"]) for each in results]
