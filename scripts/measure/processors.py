"""How much processor time a run takes that is not Shakedown's own. No tuning of ours could make the run shorter."""

import os
from contextlib import suppress
from pathlib import Path

TICKS = os.sysconf("SC_CLK_TCK")


def busy_ticks() -> int:
    user, nice, system, _idle, _waiting, hard, soft = map(int, Path("/proc/stat").read_text().split()[1:8])
    return user + nice + system + hard + soft


class Meter:
    """All else that the machine does counts as part of the run, so it should be idle."""

    def __init__(self, program: Path) -> None:
        self.program, self.began, self.script_began = program, busy_ticks(), sum(os.times()[:2])
        self.own: dict[str, int] = {}

    def sample(self) -> None:
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with suppress(OSError):
                if os.readlink(f"/proc/{pid}/exe") == str(self.program):
                    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
                    self.own[pid] = int(fields[11]) + int(fields[12])

    def floor(self) -> float:
        """In seconds, if every core were busy with nothing else."""
        others = (busy_ticks() - self.began - sum(self.own.values())) / TICKS
        return (others - (sum(os.times()[:2]) - self.script_began)) / (os.cpu_count() or 1)
