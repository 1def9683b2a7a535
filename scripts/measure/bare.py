"""A control plane with nothing on it: the yardstick of the local cluster."""

import http.client
import secrets
import socket
import ssl
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def until(what: str, holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 120
    while not holds():
        if time.monotonic() > deadline:
            sys.exit(f"{what} did not start")
        time.sleep(0.02)


def start_bare(programs: dict[str, Path]) -> float:
    """Seconds until etcd, the API server and the controller manager are at work. Credentials are made beforehand."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        port, token = free_port(), secrets.token_hex()
        certify = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out crt -subj /CN=bare"
        names = ["-addext", "subjectAltName=IP:127.0.0.1"]
        subprocess.run(["openssl", *certify.split(), *names], cwd=folder, check=True, capture_output=True)
        (folder / "tokens").write_text(f"{token},admin,1,system:masters\n")
        (folder / "kubeconfig").write_text(
            f"clusters: [{{name: a, cluster: {{server: 'https://127.0.0.1:{port}', certificate-authority: crt}}}}]\n"
            f"users: [{{name: a, user: {{token: '{token}'}}}}]\n"
            "contexts: [{name: a, context: {cluster: a, user: a}}]\ncurrent-context: a\n"
        )
        trust = ssl.create_default_context(cafile=folder / "crt")

        def start(program: str, flags: str) -> None:
            quiet = subprocess.DEVNULL
            child = subprocess.Popen([programs[program], *flags.split()], cwd=folder, stdout=quiet, stderr=quiet)
            stack.callback(child.wait)
            stack.callback(child.kill)

        def answers(path: str) -> bool:
            connection = http.client.HTTPSConnection("127.0.0.1", port, context=trust)
            try:
                connection.request("GET", path, headers={"Authorization": f"Bearer {token}"})
                return connection.getresponse().status == 200
            except OSError:
                return False
            finally:
                connection.close()

        began = time.monotonic()
        start(
            "etcd",
            """--unsafe-no-fsync --heartbeat-interval=10 --election-timeout=50 --enable-grpc-gateway=false
            --listen-client-urls=unix://client:0 --advertise-client-urls=unix://client:0 --listen-peer-urls=unix://peer:0
            --initial-advertise-peer-urls=unix://peer:0 --initial-cluster=default=unix://peer:0""",
        )
        until("etcd", (folder / "client:0").exists)
        start(
            "kube-apiserver",
            f"""--etcd-servers=unix://client:0 --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={port}
            --endpoint-reconciler-type=none --tls-cert-file=crt --tls-private-key-file=key --token-auth-file=tokens
            --authorization-mode=RBAC --service-cluster-ip-range=10.96.0.0/16 --service-account-issuer=https://bare
            --service-account-key-file=crt --service-account-signing-key-file=key""",
        )
        until("the API server", lambda: answers("/readyz"))
        start(
            "kube-controller-manager",
            """--kubeconfig=kubeconfig --leader-elect=false --secure-port=0 --kube-api-qps=5000 --kube-api-burst=5000
            --service-account-private-key-file=key --flex-volume-plugin-dir=plugins""",
        )
        until("the controller manager", lambda: answers("/api/v1/namespaces/default/serviceaccounts/default"))
        return time.monotonic() - began
