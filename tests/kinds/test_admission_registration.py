import pytest

from kubette.api.ids import VALIDATING_ADMISSION_POLICIES as POLICIES
from kubette.api.objects import Key
from tests.support.admission import add_policy
from tests.support.custom import causes

P = Key("", "p")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"validations": [{"expression": "object.enabled"}]}, "spec.validations[0].expression Invalid"),
        ({"validations": [{"expression": "params != null"}]}, "spec.validations[0].expression Invalid"),
        (
            {
                "validations": [
                    {"expression": "true", "messageExpression": "authorizer.path('/').check('get').reason()"}
                ]
            },
            "spec.validations[0].messageExpression Invalid",
        ),
        (
            {"variables": [{"name": "a", "expression": "variables.b"}, {"name": "b", "expression": "variables.a"}]},
            "spec.variables[0].expression Invalid",
        ),
        (
            {"auditAnnotations": [{"key": "a", "valueExpression": "1"}]},
            "spec.auditAnnotations[0].valueExpression Invalid",
        ),
    ],
)
async def test_an_expression_must_use_what_it_is_offered_and_give_its_type(api, change, cause):
    await add_policy(api, "true")
    assert await causes(api.client.patch(POLICIES, P, {"spec": change})) == {cause}


async def test_a_status_write_changes_nothing_else(api):
    await add_policy(api, "true")
    status = {"typeChecking": {"expressionWarnings": [{"fieldRef": "spec.validations[0].expression", "warning": "w"}]}}
    change = {"metadata": {"labels": {"a": "b"}}, "spec": {"failurePolicy": "Ignore"}, "status": status}
    policy = await api.client.patch(POLICIES, P, change, "status")
    assert (policy["status"], policy["spec"]["failurePolicy"], policy["metadata"]["generation"]) == (status, "Fail", 1)
    assert "labels" not in policy["metadata"]
