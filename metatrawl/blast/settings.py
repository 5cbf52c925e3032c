"""What a user chooses about a search. Light, so that the command line can import it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Program = Literal["blastn", "blastp", "blastx", "tblastn", "tblastx"]
GeneProgram = Literal["blastx", "blastn", "tblastx"]

CHUNK_MB = 2.0


@dataclass(frozen=True)
class Resources:
    """What is not given is as in [stages.blast] of the workflow config."""

    execution: Literal["local", "slurm", "htcondor"] | None = None
    workers: int | None = None
    retries: int | None = None
    cpus: int | None = None
    memory_gb: float | None = None
    disk_gb: float | None = None
    requirements: str | None = None

    @property
    def stage(self) -> dict[str, object]:
        """Nested as in [stages.blast]."""
        stage = {"execution": self.execution, "workers": self.workers, "retries": self.retries, "threads": self.cpus}
        htcondor = {"memory_gb": self.memory_gb, "disk_gb": self.disk_gb, "requirements": self.requirements}
        return stage | {"slurm": {"memory_gb": self.memory_gb}, "htcondor": htcondor}


@dataclass(frozen=True)
class GeneSearch:
    """Without `blast_db`, what is not given is as the project remembers it."""

    blast_db: str | None = None
    program: GeneProgram | None = None
    options: Sequence[str] = ()
