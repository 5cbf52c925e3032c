"""The inputs of a study, and those of them that its project goes on following."""

from dataclasses import dataclass
from pathlib import Path

from metatrawl.settings.declaration import setting


@dataclass(frozen=True)
class StudyInputs:
    """What is given joins what the project follows already."""

    reads: list[Path] | None = setting(
        None, "A folder of FASTQ files, or a sheet of sample_id, read_1 and read_2.", path="file or folder"
    )
    accessions: list[str] | None = setting(
        None, "Accessions of runs, studies or projects; or files that list them, such as a run table.", flag=False
    )
    isolates: list[Path] | None = setting(
        None, "The assemblies of isolates, which become samples: a FASTA file, or a folder.", path="file or folder"
    )
    genomes: list[Path] | None = setting(
        None, "Your own genomes to map to: a FASTA file, or a folder with any subfolders.", path="file or folder"
    )
    quality: list[Path] | None = setting(
        None, "CheckM's or CheckM2's table, to choose the best genome of each species.", path="file"
    )
    taxonomy: list[Path] | None = setting(
        None, "GTDB-Tk's summary or GTDB's taxonomy file, to name the species.", path="file"
    )
    metadata: list[Path] | None = setting(
        None, "A table of sample_id and any of subject, group, date, plate, well, control and more.", path="file"
    )
    id_column: str | None = setting(
        None, "The column of that table which names the samples.", default_text="sample_id", metavar="COLUMN"
    )
    forget_inputs: bool = setting(
        False, "Stop following the files and folders that were given before. What they brought stays."
    )
