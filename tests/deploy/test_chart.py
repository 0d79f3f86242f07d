"""The Helm chart, with real Helm and a real Kubernetes API server. No container is run."""

import json
import os
import re
import signal
import ssl
import tomllib
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import aiohttp
import pytest
import yaml

from tests.support import services
from tests.support.dists import wheel
from tests.support.gateway import Gateway, standard
from tests.support.programs import WHEELGATE, Authority, Service, eventually, free_port, run, tool
from wheelgate.gateway.app import DOWNLOAD_GRACE
from wheelgate.gateway.server.instance import SHUTDOWN_TIMEOUT

pytestmark = pytest.mark.services
CHART = Path(__file__).parents[2] / "deploy/helm/wheelgate"
TEAM = "[index.team]\nhosted = true"
ONE = {"image": {"repository": "registry.example/wheelgate"}}
SEVERAL = ONE | {
    "replicaCount": 3,
    **{key: {"existingSecret": key.lower()} for key in ("adminToken", "database", "redis")},
    "s3": {"url": "s3://packages/wheelgate", "existingSecret": "s3"},
}
EVERYTHING = SEVERAL | {
    "image": ONE["image"] | {"pullSecrets": ["registry"]},
    "secrets": {"existingSecret": "named"},
    "tls": {"existingSecret": "tls"},
    "ingress": {"host": "gateway.example", "className": "nginx", "tlsSecret": "tls"},
    "podLabels": {"team": "platform"},
    "podAnnotations": {"prometheus.io/scrape": "false"},
    "env": [{"name": "TZ", "value": "UTC"}],
    "nodeSelector": {"pool": "general"},
    "tolerations": [{"operator": "Exists"}],
}


async def helm(folder, values, *arguments, check=True):
    (folder / "values.json").write_text(json.dumps(values))
    command = tool("helm", "helm"), *arguments, CHART, "-f", "values.json"
    return await run(*command, cwd=folder, check=check)


async def render(folder, values):
    documents = yaml.safe_load_all((await helm(folder, values, "template", "wheelgate")).out)
    return {each["kind"]: each for each in documents if each}


@pytest.mark.parametrize("values", [ONE, SEVERAL, EVERYTHING], ids=["one", "several", "everything"])
async def test_it_lints_and_leaves_time_to_drain(values, tmp_path):
    await helm(tmp_path, values, "lint", "--strict")
    made = await render(tmp_path, values | {"drainDelaySeconds": 90})
    pod = made["Deployment"]["spec"]["template"]["spec"]
    assert tomllib.loads(made["ConfigMap"]["data"]["wheelgate.toml"])["drain_delay"] == "90s"
    assert pod["terminationGracePeriodSeconds"] > 90 + SHUTDOWN_TIMEOUT + DOWNLOAD_GRACE
    assert pod["containers"][0]["image"].endswith(f":{version('wheelgate')}")
    assert pod["containers"][0]["securityContext"]["readOnlyRootFilesystem"]
    assert ("PersistentVolumeClaim" in made) == (values is ONE) != ("PodDisruptionBudget" in made)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({}, "image.repository"),
        (ONE | {"replicaCount": 2}, "cannot share SQLite"),
        (SEVERAL | {"s3": {}}, "cannot share SQLite or a volume"),
        (SEVERAL | {"adminToken": {}}, "adminToken.existingSecret"),
        (ONE | {"replicas": 2}, "replicas"),
        (ONE | {"drainDelaySeconds": "5s"}, "drainDelaySeconds"),
        (ONE | {"s3": {"region": "eu"}}, "without s3.url"),
        (ONE | {"config": 'offline = true\r\n data_dir = "/x"'}, "config sets data_dir"),
    ],
)
async def test_values_that_cannot_work_are_refused(values, cause, tmp_path):
    ran = await helm(tmp_path, values, "template", "wheelgate", check=False)
    assert ran.code and cause in ran.err


async def test_an_api_server_takes_each_release_and_its_pods_as_restricted(tmp_path):
    authority, token = Authority(tmp_path), os.urandom(16).hex()
    client, peer, port = free_port(), free_port(), free_port()
    store, base = f"http://127.0.0.1:{client}", f"https://127.0.0.1:{port}"
    await run("openssl", "genrsa", "-out", "accounts.pem", "2048", cwd=tmp_path)
    (tmp_path / "tokens.csv").write_text(f"{token},tests,1,system:masters\n")
    etcd = Service(
        *(client, tool("etcd", "etcd"), f"--listen-peer-urls=http://127.0.0.1:{peer}"),
        *(f"--listen-client-urls={store}", f"--advertise-client-urls={store}"),
        cwd=tmp_path,
    )
    options = {
        "etcd-servers": store,
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        "endpoint-reconciler-type": "none",
        "secure-port": port,
        "tls-cert-file": authority.cert_file,
        "tls-private-key-file": authority.cert_file,
        "token-auth-file": "tokens.csv",
        "service-account-key-file": "accounts.pem",
        "service-account-signing-key-file": "accounts.pem",
        "service-account-issuer": base,
        "service-cluster-ip-range": "10.0.0.0/24",
    }
    flags = [f"--{name}={value}" for name, value in options.items()]
    program = tool("kubernetes", "kube-apiserver")
    api = Service(port, program, *flags, cwd=tmp_path, stop_signal=signal.SIGKILL)
    access = f"--kube-apiserver={base}", f"--kube-token={token}"
    access += (f"--kube-ca-file={authority.ca_file}",)
    connector = aiohttp.TCPConnector(ssl=authority.client())
    headers = {"Authorization": f"Bearer {token}"}

    async def is_ready():
        with suppress(aiohttp.ClientError, ssl.SSLError):
            async with session.get("/readyz") as response:
                return response.status == 200

    async def create(namespace, document, **params):
        group, kind = document["apiVersion"], document["kind"].lower()
        path = "/api/v1" if group == "v1" else f"/apis/{group}"
        path += f"/namespaces/{namespace}" * bool(namespace) + f"/{kind}{'e' * kind.endswith('s')}s"
        document["metadata"].pop("namespace", None)
        params["fieldValidation"] = "Strict"
        async with session.post(path, json=document, params=params) as response:
            return response.status, (await response.json()).get("message")

    async with aiohttp.ClientSession(base, connector=connector, headers=headers) as session:
        with etcd, api:
            await eventually(is_ready, 90)
            for name, values in {"one": ONE, "several": SEVERAL, "everything": EVERYTHING}.items():
                labels = {"pod-security.kubernetes.io/enforce": "restricted"}
                space = {"apiVersion": "v1", "kind": "Namespace"}
                await create("", space | {"metadata": {"name": name, "labels": labels}})
                made = await render(tmp_path, values)
                for document in made.values():
                    assert await create(name, document, dryRun="All") == (201, None)
                await helm(tmp_path, values, "install", "-n", name, *access, "wheelgate")
                changed = values | {"workers": 2}
                await helm(tmp_path, changed, "upgrade", "-n", name, *access, "wheelgate")
                pod = made["Deployment"]["spec"]["template"] | {"apiVersion": "v1", "kind": "Pod"}
                pod["metadata"]["name"] = "pod"
                assert await create(name, pod, dryRun="All") == (201, None)
                pod["spec"]["securityContext"] = {}
                assert (await create(name, pod, dryRun="All"))[0] == 403
                pod["spec"]["misspelt"] = True
                assert (await create(name, pod, dryRun="All"))[0] == 400


def as_process(made, secrets, root, port):
    """The pod's container as a process on loopback, with its volumes under `root`."""
    pod = made["Deployment"]["spec"]["template"]["spec"]
    container, volumes = pod["containers"][0], {each["name"]: each for each in pod["volumes"]}
    mounts = "|".join(each["mountPath"] for each in container["volumeMounts"])

    def moved(text):
        return re.sub(rf'(^|")({mounts})\b', rf"\1{root}\2", text)

    for mount in container["volumeMounts"]:
        volume, files = volumes[mount["name"]], {}
        if "configMap" in volume:
            files = {name: moved(text) for name, text in made["ConfigMap"]["data"].items()}
        elif "secret" in volume:
            files = secrets[volume["secret"]["secretName"]]
        for source in volume.get("projected", {}).get("sources", ()):
            secret = source["secret"]
            files |= {i["path"]: secrets[secret["name"]][i["key"]] for i in secret["items"]}
        (folder := Path(moved(mount["mountPath"]))).mkdir(parents=True)
        for name, text in files.items():
            (folder / name).write_text(text)
    env = {"WHEELGATE_HOST": "127.0.0.1", "WHEELGATE_PORT": str(port)}
    for each in container["env"]:
        named = each.get("valueFrom", {}).get("secretKeyRef")
        env[each["name"]] = secrets[named["name"]][named["key"]] if named else moved(each["value"])
    return Service(port, WHEELGATE, *container["args"], cwd=root, env=env)


@pytest.mark.parametrize("shape", ["one", "several"])
async def test_what_is_rendered_starts_a_server(shape, request, upstream, tmp_path):
    gate, values, secrets = Gateway(tmp_path / "pod", ""), ONE, {}
    gate.port, dist = free_port(), wheel("acme")
    if shape == "several":
        postgres, s3, redis = map(request.getfixturevalue, ("postgres", "s3", "redis"))
        gate.admin = os.urandom(32).hex()
        secrets = {
            "admintoken": {"token": gate.admin},
            "database": {"url": postgres.new_database()},
            "redis": {"url": redis.url},
            "s3": services.S3_ENVIRONMENT,
            "named": {"upstream": "hush"},
        }
        bucket = {"url": f"s3://{s3.BUCKET}/chart", "endpoint": s3.endpoint, "region": "us-east-1"}
        # No index is named, as for `wheelgate apply`.
        values = SEVERAL | {"s3": SEVERAL["s3"] | bucket, "secrets": {"existingSecret": "named"}}
        values |= {"config": "offline = true"}
    else:
        values = ONE | {"config": standard(upstream.url).replace("\n", "\r\n")}
    made = await render(tmp_path, values | {"drainDelaySeconds": 0})
    container = made["Deployment"]["spec"]["template"]["spec"]["containers"][0]
    async with aiohttp.ClientSession() as gate.session:
        with as_process(made, secrets, gate.folder, gate.port):
            await eventually(
                lambda: "serving on" in (gate.folder / "wheelgate.log").read_text(), 60
            )
            saved = gate.folder / "data/wheelgate-data/admin-token"
            assert saved.exists() == (shape == "one")
            gate.admin = gate.admin or saved.read_text().strip()
            for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
                assert await gate.is_ok(container[probe]["httpGet"]["path"], token=None)
            await gate.publish(dist)
            assert (await gate.get(dist.path("local"))).body == dist.data

            (tmp_path / "team.toml").write_text(
                standard(upstream.url, pypi='token_file = "upstream"', more=TEAM)
            )
            command = WHEELGATE, "--url", gate.base, "apply", "team.toml"
            env = {"WHEELGATE_TOKEN": gate.admin}
            applied = await run(*command, cwd=tmp_path, env=env, check=False)
            # Indexes in the chart's config are the one source.
            assert (applied.code == 0) == (shape == "several"), applied.err
            if shape == "one":
                assert "wheelgate.toml" in applied.err
            else:
                await eventually(lambda: gate.is_ok("/team/simple/"))
                assert "\nwheelgate_settings_revision 1.0" in (await gate.get("/-/metrics")).text
