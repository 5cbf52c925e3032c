"""Erasing samples' pairs from comparisons.

Each is written anew, even if it no longer lists the samples: pairs that a sync has dropped stay in its free blocks.
"""

import shutil
from dataclasses import replace
from pathlib import Path

from metatrawl.compare.database import (
    MODEL_FILES,
    Limits,
    State,
    read_state,
    reading,
    remove_database,
    work_file,
    writing,
)
from metatrawl.errors import InputError, MetaTrawlError
from metatrawl.io.files import locked
from metatrawl.io.wal import forget_interrupted_writes
from metatrawl.matrix.registry import read_records
from metatrawl.project.catalog import Project
from metatrawl.purge.account import Purged

_LIMITS = Limits(threads=1, memory=4_000_000_000)


def erase_from_comparisons(project: Project, folders: list[Path], purged: Purged) -> None:
    """Those on record, and those in `folders`, which a killed sync may not have put on record."""
    with project.read() as connection:
        paths = {project.locate(path) for path in read_records(connection, "comparison")}
    for folder in folders:
        paths.update(path for path in folder.glob("*.duckdb") if path.resolve() != project.path)
        paths.update(folder / work.stem for work in folder.glob(".metatrawl/*.duckdb.lock"))
    written = []
    for path in sorted(path for path in paths if path.parent.is_dir()):
        try:
            with locked(work_file(path, "lock")):
                written += [path] if _erase(project, path, set(purged.samples)) else []
        except InputError:
            purged.left.append(f"any pairs in {path}, which no sync of this project wrote")
        except MetaTrawlError as error:
            purged.left.append(f"any pairs in {path}; delete it, and the next sync makes it again. Cause: {error}")
    for folder in {*folders, *(path.parent for path in paths)}:
        for pooled in folder.glob(".metatrawl/*.pooled.*"):  # the strain model's, of species with several genomes
            pooled.unlink(missing_ok=True)
    for folder in sorted({path.parent for path in written}):
        purged.erased.append(f"the pairs in the comparisons of {folder}")


def _erase(project: Project, path: Path, samples: set[str]) -> bool:
    """Returns whether there was a comparison."""
    shutil.rmtree(work_file(path, "tiles"), ignore_errors=True)
    for kind in MODEL_FILES:
        work_file(path, kind).unlink(missing_ok=True)
    remove_database(new := work_file(path, "new"))
    if not path.exists():
        return False
    old = read_state(path)
    if (owner := (path.parent / old.description.project).resolve()) != project.path and owner.exists():
        raise InputError(f"{path} belongs to {owner}")
    # A member without a key is one that a killed sync had begun to drop.
    kept = sorted((m for m in old.members if m.key and m.sample_name not in samples), key=lambda m: m.sample_idx)
    if not kept:
        remove_database(path)
        return True
    _copy(path, new, State(old.description, [replace(member, sample_idx=index) for index, member in enumerate(kept)]))
    forget_interrupted_writes(path)
    new.replace(path)
    return True


def _copy(path: Path, new: Path, state: State) -> None:
    """With the pairs of the state's members alone."""
    slots = f"(SELECT unnest({[member.slot for member in state.members]}))"
    with reading(path) as old, writing(new, state.description, _LIMITS, new=True) as writer:
        if genes := old.execute("SELECT gene FROM genes ORDER BY gene_idx").fetchall():
            writer.set_genes([gene for (gene,) in genes])
        writer.set_members(state.members, [])
        pairs = old.sql(f"FROM pairs WHERE slot_1 IN {slots} AND slot_2 IN {slots}")
        writer.add_compared(pairs.to_arrow_reader(state.description.row_group))
