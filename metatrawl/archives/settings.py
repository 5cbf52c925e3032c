"""Where reads and genomes come from: the [archives] table of the settings. NCBI's key is read from NCBI_API_KEY."""

from dataclasses import dataclass
from pathlib import Path

from metatrawl.errors import InputError


@dataclass(frozen=True)
class ArchiveSettings:
    ena_url: str = "https://www.ebi.ac.uk/ena/portal/api"
    ena_files_url: str | None = None
    """A mirror to use in place of the host that ENA names for its FASTQ files."""
    sra_toolkit: bool = True
    """Whether SRA Toolkit fetches the runs of which ENA has no FASTQ."""
    ncbi_url: str = "https://api.ncbi.nlm.nih.gov/datasets/v2"
    gtdb_dir: Path | None = None
    """A folder of GTDB's genome files, looked in before NCBI is asked."""
    download_genomes: bool = True
    skip_unavailable_genomes: bool = False
    """Profile a sample without a genome that no source has, with a warning, instead of failing it."""
    attempts: int = 8
    """Tries of one request. A download that gains ground starts counting anew."""
    retry_wait_seconds: float = 1.0
    """The first wait between tries. It doubles each time."""
    timeout_seconds: float = 120.0

    def __post_init__(self) -> None:
        for name in ("ena_url", "ena_files_url", "ncbi_url"):
            if (url := getattr(self, name)) is not None and not url.startswith(("https://", "http://")):
                raise InputError(f"archives.{name} is {url!r}, but must start with https:// or http://")
        if self.attempts < 1 or self.retry_wait_seconds < 0 or self.timeout_seconds <= 0:
            raise InputError("archives.attempts and timeout_seconds must be above 0, and retry_wait_seconds not below")
