import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubette.network.metadata.requests import Concealed, judged_headers, judged_target

INSTANCE = "/computeMetadata/v1/instance"
HARMLESS = [
    "/",
    "/computeMetadata/v1/project/project-id",
    f"{INSTANCE}/",
    f"{INSTANCE}/attributes/cluster-name",
    f"{INSTANCE}/network-interfaces/0/ip",
    "/latest/meta-data/placement/region",
    "/2021-07-15/meta-data/instance-id",
    "/metadata/instance/compute/location",
]
SECRET = [
    f"{INSTANCE}/attributes/kube-env",
    f"{INSTANCE}/service-accounts/default/token",
    f"{INSTANCE}/service-accounts/default/identity",
    "/computeMetadata/v1/project/attributes/ssh-keys",
    "/computeMetadata/v1beta1/instance/zone",
    "/0.1/meta-data/attributes/kube-env",
    "/latest/user-data",
    "/latest/meta-data/iam/security-credentials/role",
    "/latest/meta-data/identity-credentials/ec2/security-credentials/ec2-instance",
    "/latest/dynamic/instance-identity/pkcs7",
    "/metadata/identity/oauth2/token",
    "/metadata/instance/compute",
    "/metadata/instance/compute/userData",
]


@st.composite
def spellings(draw, paths):
    path = draw(st.sampled_from(paths))
    slashes = st.sampled_from(["/", "//", "/./", "/zone/../", "%2F", "/x/%2e%2E/"])
    spelled = (slashes if each == "/" else st.sampled_from([each, f"%{ord(each):02x}"]) for each in path)
    return path, "".join(map(draw, spelled))


@given(spellings(HARMLESS))
def test_a_harmless_path_is_sent_in_its_plain_spelling(spelling):
    plain, written = spelling
    assert judged_target("GET", written, "") == plain


@given(spellings(SECRET), st.sampled_from(["", "/", "%00", "%0a", ";/../zone", "%3F/../../zone", "%252f..%252fzone"]))
def test_a_secret_is_never_asked_for_however_it_is_spelled(spelling, ending):
    try:
        sent = judged_target("GET", spelling[1] + ending, "")
    except Concealed:
        return
    assert (".." in ending, sent) == (True, f"{INSTANCE}/zone")


@pytest.mark.parametrize(
    "query",
    [
        "recursive=true",
        "recursive",
        "%72ecursive=1",
        "Recursive=True",
        "alt=json;recursive=true",
        "alt=json%26recursive",
    ],
)
def test_recursive_listings_are_refused(query):
    with pytest.raises(Concealed):
        judged_target("GET", f"{INSTANCE}/", query)


def test_only_a_session_may_be_written_and_nothing_may_be_forwarded():
    assert judged_target("PUT", "/latest/api/token", "") == "/latest/api/token"
    with pytest.raises(Concealed):
        judged_target("PUT", f"{INSTANCE}/name", "")
    with pytest.raises(Concealed):
        judged_headers({"Metadata-Flavor": "Google", "X-Forwarded-For": "192.0.2.1"})
