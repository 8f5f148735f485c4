"""Who may do what, asked of upstream and of kubette."""

import base64
import contextlib
import json
import re
import uuid

import jwt
import pytest

from kubette.base.pki import Authority
from tests.support.callers import Caller, signing_request
from tests.support.clusters import kubette_up, reference_cluster, wait_until
from tests.support.rbac import GROUP, binding, role, rule

CORE = "/api/v1/namespaces/default"
RBAC = f"/apis/{GROUP}/v1"
REVIEWS = "/apis/authorization.k8s.io/v1"
IDENTITY = "/apis/authentication.k8s.io/v1"
CSRS = "/apis/certificates.k8s.io/v1/certificatesigningrequests"
VOLATILE = re.compile(
    r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|\d{4}-\d\d-\d\dT[\d:.]+Z|(?<=X509SHA256=)\w+|eyJ[\w.-]+"
)


def pod(name, node, **meta):
    spec = {"nodeName": node, "containers": [{"name": "c", "image": "i"}]}
    return {"metadata": {"name": name, **meta}, "spec": spec}


class Server:
    """Holds a node, a pod on it and what that pod uses, once under the name `mine` and once under `theirs`."""

    def __init__(self, stack, kubeconfig, authority):
        self._stack, self._kubeconfig, self._authority = stack, kubeconfig, Authority.from_pem(authority)
        self.admin = stack.enter_context(contextlib.closing(Caller.admin(kubeconfig)))
        self.uids = {}
        self.create(f"{CORE}/serviceaccounts", {"metadata": {"name": "default"}})
        for name in ("mine", "theirs"):
            user = pod(name, name)
            user["spec"] |= {"serviceAccountName": name, "imagePullSecrets": [{"name": name}]}
            user["spec"]["containers"][0]["envFrom"] = [{"configMapRef": {"name": name}}]
            for plural in ("nodes", "serviceaccounts", "secrets", "configmaps", "pods"):
                collection = "/api/v1/nodes" if plural == "nodes" else f"{CORE}/{plural}"
                created = self.create(collection, user if plural == "pods" else {"metadata": {"name": name}})
                self.uids[plural, name] = created["metadata"]["uid"]
        self.anonymous = self.caller()
        self.account = self.caller(self.create(f"{CORE}/serviceaccounts/mine/token", {})["status"]["token"])
        self.node = self.user("system:node:mine", "system:nodes")
        wait_until(lambda: self.node("GET", f"{CORE}/secrets/mine").code == 200, "the node's pod to be noticed")

    def create(self, collection, obj):
        answer = self.admin("POST", collection, obj)
        assert answer.code == 201, answer
        return answer.body

    def caller(self, token=None, credential=None):
        return self._stack.enter_context(contextlib.closing(Caller(self._kubeconfig, token, credential)))

    def user(self, name, *groups):
        return self.caller(credential=self._authority.issue_client(name, groups))

    def grant(self, name, *rules):
        """A new user with these rules, once they are in force."""
        self.create(f"{RBAC}/clusterroles", role(name, *rules, rule("get", "markers")))
        self.create(f"{RBAC}/clusterrolebindings", binding(name, name, name))
        user = self.user(name)
        wait_until(lambda: user("GET", "/api/v1/markers/any").code != 403, "the binding")
        return user


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    theirs, ours = tmp_path_factory.mktemp("reference"), tmp_path_factory.mktemp("kubette")
    with contextlib.ExitStack() as stack:
        reference = stack.enter_context(reference_cluster(theirs, "--api-only"))
        kubette = stack.enter_context(kubette_up(ours, "--api-only"))
        their_authority = (theirs / "data/tls.crt").read_bytes() + (theirs / "data/tls.key").read_bytes()
        yield (
            Server(stack, reference.kubeconfig, their_authority),
            Server(stack, kubette.kubeconfig, (ours / "data/pki/ca.pem").read_bytes()),
        )


def comparable(answer):
    """A success in full, a denial by its words, and any other failure by its kind and causes."""
    code, body = answer
    if code < 300:
        body.get("metadata", {}).pop("resourceVersion", None)
        body.get("metadata", {}).get("managedFields", []).sort(key=lambda entry: entry.get("subresource", ""))
    elif code != 403:
        causes = body.get("details", {}).get("causes", ())
        body = {"reason": body.get("reason"), "causes": sorted({f"{c.get('field')} {c.get('reason')}" for c in causes})}
    return code, VOLATILE.sub("*", json.dumps(body, sort_keys=True))


def agree(servers, scenario):
    wanted, got = ([comparable(answer) for answer in scenario(server)] for server in servers)
    assert wanted
    differences = [f"step {step}:\n{a}\n{b}" for step, (a, b) in enumerate(zip(wanted, got, strict=True)) if a != b]
    assert not differences, "\n".join(differences)


def every_route(admin):
    for path in (*admin("GET", "/").body["paths"], "/", "/nowhere", "/apis/nowhere/v1/things"):
        yield from (("GET", path, None), ("POST", path, {}))
    groups = admin("GET", "/apis").body["groups"]
    for prefix in ("/api/v1", *(f"/apis/{each['groupVersion']}" for group in groups for each in group["versions"])):
        for resource in admin("GET", prefix).body["resources"]:
            plural, slash, subresource = resource["name"].partition("/")
            collection = f"{prefix}{'/namespaces/default' * resource['namespaced']}/{plural}"
            item, body = f"{collection}/theirs{slash}{subresource}", {"metadata": {"name": "theirs"}}
            yield from (("GET", item, None), ("DELETE", f"{item}?dryRun=All", None))
            yield from ((method, f"{item}?dryRun=All", body) for method in ("PUT", "PATCH"))
            yield "POST", f"{item if subresource else collection}?dryRun=All", body
            for each in () if subresource else {collection, f"{prefix}/{plural}"}:
                yield from (
                    ("GET", each, None),
                    ("GET", f"{each}?watch=1", None),
                    ("DELETE", f"{each}?dryRun=All", None),
                )


@pytest.mark.parametrize("who", ["anonymous", "account", "node"])
def test_every_route_and_verb(servers, who):
    routes, differences = list(every_route(servers[0].admin)), []
    assert len(routes) > 800
    for route in routes:
        wanted, got = (getattr(server, who)(*route) for server in servers)
        if wanted.code != got.code or (wanted.code == 403 and comparable(wanted) != comparable(got)):
            differences.append(
                f"{route[:2]}: {wanted.code} {wanted.body.get('message')}, not {got.code} {got.body.get('message')}"
            )
    assert not differences, "\n".join(differences)


@pytest.mark.parametrize("plural", ["clusterroles", "clusterrolebindings", "roles", "rolebindings"])
def test_the_default_roles_and_bindings(servers, plural):
    def scenario(server):
        listing = server.admin("GET", f"{RBAC}/{plural}?labelSelector=kubernetes.io/bootstrapping")
        return [(200, item) for item in listing.body["items"] if "kubette" not in item["metadata"]["name"]]

    agree(servers, scenario)


def test_escalation(servers):
    roles, bindings = (
        f"{RBAC}/namespaces/default/roles?dryRun=All",
        f"{RBAC}/namespaces/default/rolebindings?dryRun=All",
    )
    manage = rule("create patch", "roles rolebindings clusterroles clusterrolebindings", GROUP)

    def scenario(server):
        held = rule("get list", "pods */status"), rule("get", "secrets", names=["a"])
        for user in (
            server.grant("granter", manage, *held, {"verbs": ["get"], "nonResourceURLs": ["/logs/*"]}),
            server.grant(
                "escalator", manage, rule("escalate", "roles", GROUP), rule("bind", "clusterroles", GROUP, ["view"])
            ),
        ):
            for wanted in (
                rule("get", "pods pods/status"),
                rule("get delete watch", "pods nodes"),
                rule("*", "pods"),
                rule("get", "secrets"),
                rule("get", "secrets", names=["a", "b"]),
                rule("get", "*", "*"),
            ):
                yield user("POST", roles, role("r", wanted))
            for path in ("/logs/a", "/log"):
                yield user(
                    "POST", f"{RBAC}/clusterroles?dryRun=All", role("r", {"verbs": ["get"], "nonResourceURLs": [path]})
                )
            gathering = {"clusterRoleSelectors": [{"matchLabels": {"a": "b"}}]}
            yield user("POST", f"{RBAC}/clusterroles?dryRun=All", role("r", aggregationRule=gathering))
            for name in ("granter", "view", "system:kube-dns", "absent"):
                yield user("POST", bindings, binding("b", name, "someone"))
                yield user("POST", f"{RBAC}/clusterrolebindings?dryRun=All", binding("b", name, "someone"))
            yield user("POST", bindings, binding("b", "absent", "someone", role_kind="Role"))
            yield user("POST", bindings, binding("b", "absent", "someone", role_kind="Other"))
            for meta in ({"finalizers": ["a/b"]}, {"labels": {"a": "b"}}):
                yield user("PATCH", f"{RBAC}/clusterroles/system:kube-dns?dryRun=All", {"metadata": meta})

    agree(servers, scenario)


def test_access_reviews(servers):
    def scenario(server):
        bindings = f"{RBAC}/namespaces/kube-public/rolebindings"
        server.create(bindings, binding("dangling", "absent", "reviewed"))
        server.create(bindings, binding("robot", "system:heapster", "robot", kind="ServiceAccount"))
        server.create(bindings, binding("team", "system:heapster", "team", kind="Group"))
        wait_until(
            lambda: server.user("u", "team")("GET", "/api/v1/namespaces/kube-public").code == 200, "the bindings"
        )
        user = server.grant("reviewed", rule("get", "pods/log"))
        pods = {"verb": "list", "resource": "pods", "namespace": "kube-public"}
        on_node = {"key": "spec.nodeName", "operator": "In", "values": ["mine"]}
        questions = [
            {},
            {"nonResourceAttributes": {"verb": "get", "path": "/openapi/v2"}},
            {"nonResourceAttributes": {}, "resourceAttributes": {}},
            *(
                {"resourceAttributes": pods | more}
                for more in (
                    {},
                    {"verb": "get", "subresource": "log"},
                    {"namespace": ""},
                    {"fieldSelector": {"rawSelector": "spec.nodeName=mine"}},
                    {"fieldSelector": {"rawSelector": "nonsense"}},
                    {"fieldSelector": {"requirements": [on_node]}},
                    {"fieldSelector": {"requirements": [{"operator": "In"}], "rawSelector": "a=b"}},
                    {"labelSelector": {}},
                    {"labelSelector": {"requirements": [{"key": "a b", "operator": "Exists", "values": ["-"]}]}},
                )
            ),
        ]
        subjects = [
            {},
            {"user": "reviewed"},
            {"groups": ["team"]},
            {"groups": ["system:masters"]},
            {"user": "system:serviceaccount:kube-public:robot"},
            {"user": "system:node:mine", "groups": ["system:nodes"]},
        ]
        for question in questions:
            yield user("POST", f"{REVIEWS}/selfsubjectaccessreviews", {"spec": question})
            for subject in subjects:
                for path in ("subjectaccessreviews", "namespaces/kube-public/localsubjectaccessreviews"):
                    yield server.admin("POST", f"{REVIEWS}/{path}", {"spec": question | subject})
        for caller in (user, server.node):
            for namespace in ("kube-public", "default", ""):
                answer = caller("POST", f"{REVIEWS}/selfsubjectrulesreviews", {"spec": {"namespace": namespace}})
                for rules in ("resourceRules", "nonResourceRules") if namespace else ():
                    # Upstream lists them in no order, and some twice.
                    answer.body["status"][rules] = sorted(
                        {json.dumps(each, sort_keys=True) for each in answer.body["status"][rules]}
                    )
                yield answer

    agree(servers, scenario)


def test_impersonation(servers):
    def scenario(server):
        limited = server.grant("actor", rule("impersonate", "users groups", names=["ann", "team"]))
        for caller in (server.user("root", "system:masters"), limited):
            for headers in (
                [],
                [("User", "ann")],
                [("User", "<bob>")],
                [("User", "ann"), ("Group", "team"), ("Group", "other")],
                [("User", "ann"), ("Group", "system:unauthenticated")],
                [("User", "ann"), ("Uid", "7")],
                [("User", "ann"), ("Extra-Example.com%2Fscope", "a"), ("Extra-Example.com%2Fscope", "b")],
                [("User", "system:serviceaccount:default:robot")],
                [("User", "system:serviceaccount:default:robot"), ("Group", "team")],
                [("User", "system:anonymous")],
                [("Group", "team")],
            ):
                yield caller(
                    "POST", f"{IDENTITY}/selfsubjectreviews", {}, [(f"Impersonate-{k}", v) for k, v in headers]
                )

    agree(servers, scenario)


def test_tokens(servers):
    def scenario(server):
        def bound(kind, name, **more):
            return {"spec": {"boundObjectRef": {"apiVersion": "v1", "kind": kind, "name": name, **more}}}

        for request in (
            {},
            {"spec": {"audiences": ["a", "b"], "expirationSeconds": 600}},
            {"spec": {"expirationSeconds": 599}},
            {"spec": {"expirationSeconds": 2**32 + 1}},
            {"spec": bound("Pod", "mine")["spec"] | {"expirationSeconds": 3607}},
            {"metadata": {"name": "other"}},
            {"metadata": {"namespace": "other"}},
            {"metadata": {"uid": str(uuid.UUID(int=1))}},
            *(
                bound(kind, name)
                for kind in ("Pod", "Secret", "Node", "ConfigMap")
                for name in ("mine", "theirs", "absent")
            ),
            bound("Pod", "mine", uid="other"),
            bound("Pod", "mine", apiVersion="apps/v1"),
            bound("Pod", ""),
        ):
            yield (answer := server.admin("POST", f"{CORE}/serviceaccounts/mine/token", request))
            if answer.code == 201:
                token = answer.body["status"]["token"]
                claims = jwt.decode(token, options={"verify_signature": False})
                claims["kubernetes.io"]["warnafter"] = "warnafter" in claims["kubernetes.io"]
                yield 200, claims | {name: claims[name] - claims["iat"] for name in ("iat", "nbf", "exp")}
                yield server.caller(token)("POST", f"{IDENTITY}/selfsubjectreviews", {})
                for audiences in ([], ["b", "c"]):
                    yield server.admin(
                        "POST", f"{IDENTITY}/tokenreviews", {"spec": {"token": token, "audiences": audiences}}
                    )
        yield server.admin("POST", f"{CORE}/serviceaccounts/absent/token", {})
        for token in ("", "nonsense", "a.b.c"):
            yield server.admin("POST", f"{IDENTITY}/tokenreviews", {"spec": {"token": token}})
            yield server.caller(token)("GET", "/api")

    agree(servers, scenario)


def test_what_a_node_may_write(servers):
    def scenario(server):
        def attempt(method, path, body=None):
            answer = server.node(method, f"{path}?dryRun=All", body)
            return answer if answer.code == 403 else (answer.code, {})

        mirror = {"annotations": {"kubernetes.io/config.mirror": "x"}}
        owner = {
            "apiVersion": "v1",
            "kind": "Node",
            "name": "mine",
            "uid": server.uids["nodes", "mine"],
            "controller": True,
        }
        yield attempt("POST", f"{CORE}/pods", pod("p", "theirs", **mirror))
        for more in ({}, {"name": "theirs"}, {"controller": False}, {"blockOwnerDeletion": True}):
            yield attempt("POST", f"{CORE}/pods", pod("p", "mine", **mirror, ownerReferences=[owner | more]))
        for name in ("mine", "theirs"):
            yield attempt("DELETE", f"{CORE}/pods/{name}")
            yield attempt("POST", f"{CORE}/pods/{name}/eviction", {"metadata": {"name": name}})
            for patch in ({"status": {"message": "m"}}, {"metadata": {"labels": {"a": "b"}}}):
                yield attempt("PATCH", f"{CORE}/pods/{name}/status", patch)
            for plural in ("pods", "secrets", "configmaps", "serviceaccounts"):
                yield attempt("GET", f"{CORE}/{plural}/{name}")
            yield attempt(
                "POST", "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases", {"metadata": {"name": name}}
            )
            reference = {"apiVersion": "v1", "kind": "Pod", "name": name, "uid": server.uids["pods", name]}
            for spec in (
                {},
                {"boundObjectRef": reference},
                {"boundObjectRef": reference | {"uid": ""}},
                {"boundObjectRef": reference, "audiences": ["a"]},
                {"boundObjectRef": reference, "audiences": ["a", "b"]},
            ):
                yield attempt("POST", f"{CORE}/serviceaccounts/mine/token", {"spec": spec})
            signer = "kubernetes.io/kube-apiserver-client-kubelet"
            yield attempt("POST", CSRS, signing_request("n", signer, f"system:node:{name}", ["system:nodes"]))
        for label in ("a", "kubernetes.io/os", "x.node.kubernetes.io/a", "node-role.kubernetes.io/a", "k8s.io/a"):
            yield attempt("PATCH", "/api/v1/nodes/mine", {"metadata": {"labels": {label: "x"}}})
            yield attempt("POST", "/api/v1/nodes", {"metadata": {"name": "mine", "labels": {label: "x"}}})
        yield attempt("PATCH", "/api/v1/nodes/mine", {"spec": {"taints": [{"key": "a", "effect": "NoSchedule"}]}})
        yield attempt("PATCH", "/api/v1/nodes/mine", {"metadata": {"ownerReferences": [owner]}})

    agree(servers, scenario)


def test_signing_requests(servers):
    request = signing_request("asked", "example.com/signer", "ann")
    as_master = signing_request("root", "kubernetes.io/kube-apiserver-client", "root", ["system:masters"])
    certificate = base64.b64encode(Authority.create("a").certificate).decode()
    approved, denied, failed = ({"type": kind, "status": "True"} for kind in ("Approved", "Denied", "Failed"))
    group = "certificates.k8s.io"

    def scenario(server):
        edit = rule(
            "*",
            "certificatesigningrequests certificatesigningrequests/approval certificatesigningrequests/status",
            group,
        )
        clerk, signer = (
            server.grant("clerk", edit),
            server.grant("signer", edit, rule("approve sign", "signers", group, ["example.com/*"])),
        )
        yield clerk("POST", CSRS, as_master)
        yield clerk(
            "POST",
            CSRS,
            request | {"spec": request["spec"] | {"username": "root"}, "status": {"conditions": [approved]}},
        )
        for caller, part, status in (
            (clerk, "approval", {"conditions": [approved]}),
            (clerk, "status", {"certificate": certificate}),
            (signer, "status", {"conditions": [approved]}),
            (signer, "approval", {"conditions": [approved, denied]}),
            (signer, "approval", {"conditions": [approved, approved, {"type": "", "status": "x"}]}),
            (signer, "approval", {"conditions": [approved | {"status": "False"}]}),
            (signer, "approval", {"conditions": [approved], "certificate": certificate}),
            (signer, "approval", {"conditions": [denied]}),
            (signer, "status", {"conditions": []}),
            (signer, "status", {"certificate": "bm9uc2Vuc2U="}),
            (signer, "status", {"conditions": [approved | {"reason": "Other"}, failed], "certificate": certificate}),
            (signer, "status", {"certificate": None}),
        ):
            yield caller("PATCH", f"{CSRS}/asked/{part}", {"status": status})
        table = clerk("GET", f"{CSRS}/asked", headers=[("Accept", "application/json;as=Table;v=v1;g=meta.k8s.io")])
        yield 200, {"cells": table.body["rows"][0]["cells"][2:]}

    agree(servers, scenario)
