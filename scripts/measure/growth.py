"""Cases that come in two sizes."""

import json
from pathlib import Path


def write_case(folder: Path, name: str, steps: list[object]) -> str:
    file = folder / f"{name}.yaml"
    head = {"apiVersion": "shakedown/v1", "kind": "Case", "name": name, "description": "A benchmark."}
    file.write_text(json.dumps({**head, "steps": ["create", "settle", *steps]}))
    return str(file)


def members(folder: Path, scale: int) -> str:
    """Grows to 12 members for each unit of scale, and has their largest workload come back."""
    grow = {"scale": {"group": "first", "to": 12 * scale - 2}}
    steps: list[object] = [grow, "settle", {"write": 20}, {"delete": {"workload": "first"}}, "settle"]
    return write_case(folder, f"members-{scale}", steps)


def history(folder: Path, scale: int) -> str:
    """Adds and removes a member five times for each unit of scale."""
    cycle = [step for by in (1, -1) for step in ({"scale": {"group": "first", "by": by}}, "settle")]
    return write_case(folder, f"history-{scale}", [{"write": 20}, *cycle * 5 * scale])
