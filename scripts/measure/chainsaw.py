"""Runs the tests in `scripts/chainsaw/` on kind, as a project's own script would."""

import os
import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .ours import PROJECT

TESTS = PROJECT / "scripts/chainsaw"
REFERENCE = PROJECT / "manifests/reference"
OPERATOR = "shakedown-reference-operator"


@dataclass
class Images:
    node: str | None
    valkey: str
    base: str


@dataclass
class Cluster:
    name: str
    folder: Path
    images: Images

    def attempt(self, *command: str | Path, cwd: Path = TESTS, given: str = "") -> subprocess.CompletedProcess[str]:
        variables = {**os.environ, "KUBECONFIG": str(self.folder / "kubeconfig")}
        return subprocess.run(command, cwd=cwd, env=variables, input=given, capture_output=True, text=True, check=False)

    def do(self, *command: str | Path, cwd: Path = TESTS, given: str = "") -> None:
        ran = self.attempt(*command, cwd=cwd, given=given)
        if ran.returncode != 0:
            sys.exit(f"{' '.join(map(str, command))} failed:\n{ran.stdout}{ran.stderr}")

    def flags(self) -> list[str]:
        """Those that have Shakedown use it."""
        values = [f"--set=image={self.images.valkey}", f"--set=baseImage={self.images.base}"]
        return ["--cluster=kind", f"--context={self.name}", *values]

    def deploy(self, program: Path, defect: str = "none") -> None:
        """Builds and loads the images, and starts one operator for all namespaces."""
        image = f"{OPERATOR}:{self.name}"
        (self.folder / "context").mkdir(exist_ok=True)
        self.do("cp", program, self.folder / "context")
        arguments = [f"--tag={image}", f"--build-arg=BASE={self.images.base}", f"--file={REFERENCE / 'Dockerfile'}"]
        self.do("docker", "build", *arguments, self.folder / "context")
        here = [name for name in (image, self.images.valkey) if not self.attempt("docker", "inspect", name).returncode]
        self.do("kind", "load", "docker-image", "--name", self.name, *here)
        objects = (TESTS / "operator.yaml").read_text().replace("$IMAGE", image).replace("$DEFECT", defect)
        self.do("kubectl", "apply", "--filename", REFERENCE / "crd.yaml", "--filename", "-", given=objects)
        self.do("kubectl", "rollout", "status", "deployment/operator", "--timeout=5m")

    def undeploy(self) -> None:
        self.do("kubectl", "delete", "deployment/operator", "--cascade=foreground")

    def test(self, chainsaw: Path, *flags: str) -> tuple[float, subprocess.CompletedProcess[str]]:
        began = time.monotonic()
        ran = self.attempt(chainsaw, "test", "--no-color", "--values=-", *flags, given=f"image: {self.images.valkey}")
        return time.monotonic() - began, ran

    def pass_all(self, chainsaw: Path, *flags: str) -> float:
        seconds, ran = self.test(chainsaw, *flags)
        if ran.returncode != 0 or "- Passed  tests 5" not in ran.stdout:
            sys.exit(f"the Chainsaw tests did not pass:\n{ran.stdout}{ran.stderr}")
        return seconds


@contextmanager
def new_cluster(images: Images) -> Iterator[Cluster]:
    """It has our settings, which make it faster than kind's own."""
    with tempfile.TemporaryDirectory() as folder:
        cluster = Cluster(f"bench-{secrets.token_hex(3)}", Path(folder), images)
        node = [f"--image={images.node}"] if images.node else []
        try:
            create = ["kind", "create", "cluster", "--name", cluster.name, "--config=cluster.yaml", *node]
            cluster.do(*create, cwd=PROJECT / "manifests/kind")
            yield cluster
        finally:
            cluster.attempt("kind", "delete", "cluster", "--name", cluster.name)
            cluster.attempt("docker", "rmi", f"{OPERATOR}:{cluster.name}")
