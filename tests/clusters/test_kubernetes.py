"""The DaskJob, against a real API server and the real operator. No container runs: there is no kubelet."""

import json
import re
import subprocess
import sys
from contextlib import ExitStack
from importlib.resources import files
from pathlib import Path

import pytest
import yaml
from helpers import cli
from processes import LOOPBACK, assert_same_result, process, wait_until

import cccdist
from cccdist import InputError

AWKWARD = "cell_type != 'a \"b\" $(HOME) $$ y: #é'"
EXAMPLE = Path(__file__).parents[2] / "deploy/daskjob.yaml"


def kubectl(*arguments, text=None, check=True):
    done = subprocess.run(["kubectl", *map(str, arguments)], input=text, capture_output=True, text=True, check=False)
    assert done.returncode == 0 or not check, done.stderr
    return done.stdout


def expanded(word, env):
    """As the kubelet does it."""
    return re.sub(r"\$\$|\$\((\w+)\)", lambda found: env.get(found[1], found[0]) if found[1] else "$", word)


@pytest.fixture(scope="module")
def control_plane(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kubernetes")
    subprocess.run(["openssl", "genrsa", "-out", folder / "account.key", "2048"], check=True)
    (folder / "tokens.csv").write_text("test-token,admin,admin,system:masters\n")
    server = {"server": f"https://{LOOPBACK}:6443", "certificate-authority": f"{folder}/apiserver.crt"}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "test",
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "test", "user": {"token": "test-token"}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": "default"}}],
    }
    (folder / "config").write_text(json.dumps(config))
    with ExitStack() as stack:
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        patch.setenv("KUBECONFIG", str(folder / "config"))
        patch.setenv("no_proxy", LOOPBACK)
        log = stack.enter_context((folder / "log").open("w"))

        def start(*command):
            stack.enter_context(process(*command, stdout=log, stderr=log, cwd=folder))

        start(
            "etcd",
            "--listen-client-urls",
            f"http://{LOOPBACK}:2379",
            "--advertise-client-urls",
            f"http://{LOOPBACK}:2379",
        )
        start(
            *("kube-apiserver", f"--etcd-servers=http://{LOOPBACK}:2379", f"--cert-dir={folder}"),
            *(f"--bind-address={LOOPBACK}", f"--advertise-address={LOOPBACK}", "--endpoint-reconciler-type=none"),
            *(
                "--token-auth-file=tokens.csv",
                "--service-account-issuer=test",
                "--service-cluster-ip-range=10.0.0.0/24",
            ),
            *("--service-account-key-file=account.key", "--service-account-signing-key-file=account.key"),
        )
        wait_until(lambda: kubectl("get", "--raw", "/readyz", check=False) == "ok")
        controllers = "--controllers=deployment,replicaset,serviceaccount,garbagecollector"
        start("kube-controller-manager", "--kubeconfig=config", controllers, "--leader-elect=false", "--secure-port=0")
        kubectl("create", "-f", files("dask_kubernetes") / "operator/deployment/helm/dask-kubernetes-operator/crds")
        kubectl("wait", "--for=condition=established", "crd", "--all")
        wait_until(lambda: kubectl("get", "serviceaccount", "default", check=False))
        start(sys.executable, "-m", "kopf", "run", "-m", "dask_kubernetes.operator.controller", "--standalone", "-A")
        yield


@pytest.mark.servers
@pytest.mark.usefixtures("control_plane")
def test_the_operator_makes_pods_whose_commands_finish_the_job(atlas_file, clean, tmp_path):
    options = "--name", "y", "--workers", 2, "--threads", 1, "--memory", "2GB", "--volume-claim", "atlases"
    options += "--s3-secret", "keys", "--s3-endpoint", f"http://{LOOPBACK}:8333"
    command = (
        "run",
        atlas_file,
        "--cell-type",
        "cell_type",
        "--where",
        AWKWARD,
        "--min-cells",
        10,
        "--out",
        tmp_path / "out",
    )
    text = cli("deploy", "kubernetes", *options, "--", *command).stdout
    for job in (text, EXAMPLE.read_text()):
        kubectl("create", "--validate=strict", "--dry-run=server", "-f", "-", text=job)
        spec = yaml.safe_load(job)["spec"]
        for role in (spec["job"], spec["cluster"]["spec"]["worker"], spec["cluster"]["spec"]["scheduler"]):
            pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "trial"}, "spec": role["spec"]}
            kubectl("create", "--validate=strict", "--dry-run=server", "-f", "-", text=json.dumps(pod))
    kubectl("create", "--validate=strict", "-f", "-", text=text)

    def all_pods():
        found = json.loads(kubectl("get", "pods", "-o", "json"))["items"]
        return found if len(found) == 4 else None

    pods = wait_until(all_pods, 120)
    selector = json.loads(kubectl("get", "service", "y-scheduler", "-o", "json"))["spec"]["selector"]
    selected = [pod for pod in pods if selector.items() <= pod["metadata"]["labels"].items()]
    assert [pod["spec"]["containers"][0]["name"] for pod in selected] == ["scheduler"]
    with ExitStack() as stack:
        started = {}
        for (container,) in (pod["spec"]["containers"] for pod in pods):
            # The one thing that stands in for the cluster: its name service.
            env = {
                each["name"]: re.sub(r"y-scheduler\.[\w.]+", LOOPBACK, each["value"])
                for each in container.get("env", [])
            }
            words = [expanded(word, env) for word in container["command"] + container["args"]]
            started[container["name"]] = stack.enter_context(process(*words, env=env))
        assert started["job"].wait(180) == 0
    assert_same_result(tmp_path / "out", clean)
    assert cccdist.load(tmp_path / "out").manifest["options"]["where"] == AWKWARD


def test_arguments_arrive_unchanged():
    words = ["run", "a b.h5ad", "--where", AWKWARD, "no", "1e3", "", "$$$(X)", "two\nlines", "null"]
    (container,) = yaml.safe_load(cccdist.deploy.kubernetes(words))["spec"]["job"]["spec"]["containers"]
    assert [expanded(word, {"HOME": "/root", "X": "x"}) for word in container["args"]] == words


def test_the_example_is_what_its_first_line_prints():
    first, _, rest = EXAMPLE.read_text().partition("\n")
    assert cli(*first.split()[2:]).stdout == rest


def test_refusals():
    for options in ({"name": "Upper"}, {"name": "a" * 54}, {"workers": 0}, {"s3_endpoint": "https://id:key@host"}):
        with pytest.raises(InputError):
            cccdist.deploy.kubernetes(["demo"], **options)
    for command, message in ((["rnu"], "one of these commands"), (["run", "a.h5ad"], "--cell-type")):
        done = cli("deploy", "kubernetes", "--", *command)
        assert (done.returncode, done.stdout, message in done.stderr) == (2, "", True)
