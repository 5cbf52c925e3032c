"""The same screen through the `sylph` program, which loads the database anew for each sample."""

import csv
from collections.abc import Sequence
from pathlib import Path

from xopen import xopen

from metatrawl.errors import ToolError
from metatrawl.io.files import temporary_folder
from metatrawl.process.programs import RunProgram
from metatrawl.reads.sources import ReadFiles
from metatrawl.screen.hits import Hit, merge_hits
from metatrawl.screen.sequences import read_pairs


def screen_with_program(
    databases: Sequence[Path], reads: ReadFiles, scratch: Path, run: RunProgram, threads: int = 1
) -> list[Hit]:
    with temporary_folder(scratch.absolute()) as folder:
        first, second, table, log = (folder / file for file in ("1.fa.gz", "2.fa.gz", "hits.tsv", "sylph.log"))
        if not _merge_reads(reads, first, second):
            return []
        options = ["-t", str(threads), "-o", str(table), "-1", str(first), "-2", str(second)]
        run(["sylph", "profile", *map(Path.absolute, databases), *options], log=log)
        if not table.exists() or not table.read_text().endswith("\n"):
            raise ToolError(f"sylph left no whole table of hits: {log.read_text(errors='replace')[-500:].strip()}")
        with table.open(newline="") as file:
            rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    return merge_hits((row["Genome_file"], float(row["Taxonomic_abundance"]), float(row["Eff_cov"])) for row in rows)


def _merge_reads(reads: ReadFiles, first: Path, second: Path) -> int:
    """Write all reads into one pair of files, since sylph takes each file for a sample. Returns the number of pairs."""
    count = 0
    with xopen(first, "wt", compresslevel=1, threads=0) as one, xopen(second, "wt", compresslevel=1, threads=0) as two:
        for count, (read, mate) in enumerate(read_pairs(reads), 1):
            one.write(f">{count}\n{read or 'N'}\n")
            two.write(f">{count}\n{mate or 'N'}\n")
    return count
