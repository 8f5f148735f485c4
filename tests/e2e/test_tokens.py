import pytest

from tests.e2e.scenario import manifest


@pytest.mark.conformance("sig-auth", "A requested token passes review as its account, for its own audience alone")
def test_a_token_is_issued_and_reviewed(k8s):
    def review(token, **spec):
        asked = manifest("authentication.k8s.io/v1", "TokenReview", "", spec={"token": token, **spec})
        return k8s.call("POST", k8s.path(asked), asked)["status"]

    account = k8s.create(manifest("v1", "ServiceAccount", "robot"))
    request = manifest("authentication.k8s.io/v1", "TokenRequest", "robot", spec={})
    token = k8s.call("POST", k8s.path("serviceaccounts", "robot", "token"), request)["status"]["token"]
    status = review(token)
    assert (status["authenticated"], status.get("error")) == (True, None)
    assert status["user"]["username"] == f"system:serviceaccount:{k8s.namespace}:robot"
    assert status["user"]["uid"] == account["metadata"]["uid"]
    assert f"system:serviceaccounts:{k8s.namespace}" in status["user"]["groups"]
    assert not review(token, audiences=["elsewhere"]).get("authenticated")
    assert not review(token[:-8]).get("authenticated")
