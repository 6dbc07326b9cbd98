"""`cccdist deploy kubernetes`: a DaskJob for the dask-kubernetes operator."""

import re
from collections.abc import Sequence
from typing import Any

import yaml

from cccdist import __version__
from cccdist.engine.memory import memory_budget
from cccdist.errors import InputError
from cccdist.io.paths import require_no_credentials

_NAME = re.compile(r"[a-z]([a-z0-9-]{0,51}[a-z0-9])?")
_USER = 1000  # The Dockerfile's.


def kubernetes(
    command: Sequence[str],
    *,
    image: str = f"cccdist:{__version__}",
    name: str = "cccdist",
    namespace: str | None = None,
    workers: int = 4,
    threads: int = 2,
    memory: str = "8GB",
    volume_claim: str | None = None,
    mount_path: str = "/data",
    s3_secret: str | None = None,
    s3_endpoint: str | None = None,
) -> str:
    """The YAML of a DaskJob that runs a cccdist command, such as ["run", "/data/atlas.zarr", ...].

    `memory` is for each worker and for the command itself. `s3_secret` names a Secret that holds
    AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY; credentials never enter the YAML.
    """
    if not _NAME.fullmatch(name):
        raise InputError(f"--name {name!r} must be at most 53 lower-case letters, digits and hyphens, from a letter.")
    if workers < 1 or threads < 1:
        raise InputError("--workers and --threads must be at least 1.")
    for url in filter(lambda word: "://" in word, [*command, s3_endpoint or ""]):
        require_no_credentials(url)
    n_bytes = memory_budget(memory)
    size = f"{-(-n_bytes // 10**6)}M"  # Kubernetes would take "8GB" here, and then never start the pod.

    def pod(role: str, words: Sequence[str], cpus: int, size: str, *, has_data: bool = True, **more: Any) -> Any:
        container = {
            "name": role,
            "image": image,
            "command": [words[0]],
            "args": list(words[1:]),
            "env": [{"name": "AWS_ENDPOINT_URL", "value": _literal(s3_endpoint)}] if s3_endpoint and has_data else [],
            "resources": {"requests": {"cpu": str(cpus), "memory": size}, "limits": {"memory": size}},
            "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
            **more,
        }
        security = {"runAsNonRoot": True, "runAsUser": _USER, "fsGroup": _USER, "fsGroupChangePolicy": "OnRootMismatch"}
        spec = {"containers": [container], "securityContext": security | {"seccompProfile": {"type": "RuntimeDefault"}}}
        if s3_secret and has_data:
            container["envFrom"] = [{"secretRef": {"name": s3_secret}}]
        if volume_claim and has_data:
            container |= {"volumeMounts": [{"name": "data", "mountPath": mount_path}], "workingDir": mount_path}
            spec["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": volume_claim}}]
        return spec

    worker = ["dask", "worker", "--name", "$(DASK_WORKER_NAME)", "--nthreads", str(threads)]
    worker += ["--memory-limit", str(n_bytes), "--no-dashboard"]
    port = {"name": "tcp-comm", "protocol": "TCP"}
    scheduler = pod(
        "scheduler",
        ["dask", "scheduler", "--dashboard-address", "127.0.0.1:8787"],
        1,
        "2G",
        has_data=False,
        ports=[port | {"containerPort": 8786}],
        readinessProbe={"tcpSocket": {"port": "tcp-comm"}, "periodSeconds": 5},
    )
    service = {
        "type": "ClusterIP",
        "selector": {"dask.org/cluster-name": name, "dask.org/component": "scheduler"},
        "ports": [port | {"port": 8786, "targetPort": "tcp-comm"}],
    }
    runner = pod("job", ["cccdist", *map(_literal, command)], 1, size)
    # The command starts with the scheduler, whose image may still be on its way.
    runner["containers"][0]["env"].append({"name": "DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT", "value": "600s"})
    job = {
        "apiVersion": "kubernetes.dask.org/v1",
        "kind": "DaskJob",
        "metadata": {"name": name} | ({"namespace": namespace} if namespace else {}),
        "spec": {
            "job": {"spec": runner | {"restartPolicy": "Never"}},
            # Fixed replicas: scaling down would lose partial sketches.
            "cluster": {
                "spec": {
                    "worker": {"replicas": workers, "spec": pod("worker", worker, threads, size)},
                    "scheduler": {"spec": scheduler, "service": service},
                }
            },
        },
    }
    return yaml.dump(job, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1 << 20)


def _literal(text: str) -> str:
    """Kubernetes expands $(NAME), and turns $$ into $."""
    return re.sub(r"\$(?=[$(])", "$$", text)


class _Dumper(yaml.SafeDumper):  # type: ignore[misc]
    def represent_str(self, text: str) -> Any:
        # Kubernetes reads more bare words as booleans and numbers (y, 1e3, 0o7) than PyYAML knows to quote.
        is_plain = re.fullmatch(r"[A-Za-z][A-Za-z./-]{2,}", text)
        return self.represent_scalar("tag:yaml.org,2002:str", text, style=None if is_plain else '"')

    def ignore_aliases(self, data: Any) -> bool:
        return True


_Dumper.add_representer(str, _Dumper.represent_str)
