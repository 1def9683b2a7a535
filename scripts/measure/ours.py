"""Runs `shakedown`, and measures its time and its memory."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .processors import Meter

PROJECT = Path(__file__).resolve().parent.parent.parent
CORE = ["--tag", "core"]


@dataclass
class Run:
    seconds: float
    # Those that Kubernetes, the operator and the application would need on their own.
    floor: float
    # As `summary.json` has them.
    cases: list[dict[str, Any]]
    # The sum of the peaks of every process that runs our program, the local node's included.
    megabytes: float
    programs: dict[str, Path]

    @property
    def case_seconds(self) -> float:
        """Those of the longest case, without the cluster's start."""
        return max(float(case["seconds"]) for case in self.cases)


@dataclass(frozen=True)
class Defect:
    name: str
    case: str
    check: str


def defects() -> list[Defect]:
    rows = (PROJECT / "manifests/reference/defects.yaml").read_text()
    return [Defect(*row) for row in re.findall(r"defect: ([\w-]+), case: ([\w-]+), check: ([\w-]+)", rows)]


def defects_of(tag: str) -> list[Defect]:
    tagged = {file.stem[3:] for file in case_files() if re.search(rf"(?m)^tags:.*\b{tag}\b", file.read_text())}
    return [defect for defect in defects() if defect.case in tagged]


def case_files() -> list[Path]:
    return sorted((PROJECT / "cases").iterdir())


def single_runs() -> list[str]:
    """The cases but the sweeps, which are `spec-fields` too."""
    return [file.stem[3:] for file in case_files() if not re.search(r"- (sweep|tryFields)", file.read_text())]


def built(given: Path | None) -> Path:
    if not given:
        subprocess.run(["cargo", "build", "--release"], cwd=PROJECT, check=True)
    return (given or PROJECT / "target/release/shakedown").resolve()


def run(shakedown: Path, arguments: list[str], codes: tuple[int, ...] = (0,)) -> Run:
    """Ends the script unless `shakedown run` exits with one of `codes`."""
    peaks: dict[int, int] = {}
    programs: dict[str, Path] = {}
    with tempfile.TemporaryDirectory() as folder, open(Path(folder, "output"), "w+") as output:
        began, meter = time.monotonic(), Meter(shakedown)
        process = subprocess.Popen([shakedown, "run", *arguments], cwd=folder, stdout=output, stderr=output)
        while process.returncode is None:
            try:
                process.wait(timeout=0.25)
            except subprocess.TimeoutExpired:
                sample(process.pid, shakedown, peaks, programs)
                meter.sample()
        seconds, floor = time.monotonic() - began, meter.floor()
        if process.returncode not in codes:
            sys.exit(f"shakedown exited with {process.returncode}:\n{Path(output.name).read_text()}")
        cases = json.loads(Path(folder, "reports/summary.json").read_text())["cases"]
    return Run(seconds, floor, cases, sum(peaks.values()) / 1024, programs)


@contextmanager
def kept_cluster(shakedown: Path) -> Iterator[list[str]]:
    """Gives the flags that use it."""
    with tempfile.TemporaryDirectory() as folder:
        command = [str(shakedown), "run", "scale-down-up", "--keep"]
        said = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False).stdout
    found = re.search(r"(--context \S+)\nremove with: kill (\d+)", said)
    if not found:
        sys.exit(f"no cluster was kept:\n{said}")
    try:
        yield found[1].split()
    finally:
        os.kill(int(found[2]), signal.SIGTERM)


def family(pid: int) -> Iterator[int]:
    yield pid
    for task in Path(f"/proc/{pid}/task").iterdir():
        for child in (task / "children").read_text().split():
            yield from family(int(child))


def sample(root: int, shakedown: Path, peaks: dict[int, int], programs: dict[str, Path]) -> None:
    try:
        # Walking all processes would slow the run, so it stops once the last of the control plane has been seen.
        for pid in list(peaks) if "kube-controller-manager" in programs else family(root):
            program = Path(f"/proc/{pid}/exe").readlink()
            programs[program.name] = program
            # A child that has yet to start its own program shares our memory.
            if program == shakedown and (pid == root or command_line(pid) != command_line(parent(pid))):
                peaks[pid] = field(pid, "VmHWM")
    except (OSError, IndexError):
        pass  # A process ended meanwhile. A peak never falls, so the next sample serves.


def field(pid: int, name: str) -> int:
    return int(Path(f"/proc/{pid}/status").read_text().split(f"\n{name}:")[1].split()[0])


def parent(pid: int) -> int:
    return field(pid, "PPid")


def command_line(pid: int) -> bytes:
    return Path(f"/proc/{pid}/cmdline").read_bytes()
