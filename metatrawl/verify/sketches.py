"""The kept sketches of live samples, against the checksums in their names."""

from collections.abc import Iterator

from metatrawl.errors import DamagedFileError
from metatrawl.project.catalog import Project
from metatrawl.project.screens import forget_sketches, kept_sketches
from metatrawl.store.sketches import Sketches
from metatrawl.verify.problems import Checked, Problem, check_each, listed


def check_sketches(project: Project, threads: int) -> Checked:
    """Report each sketch that is damaged, and all that are missing as one problem, since a lost store has thousands."""
    sketches = Sketches(project.store_folder)
    with project.read() as connection:
        kept = kept_sketches(connection)
    missing = [sample for sample, name in kept.items() if not (sketches.store / name).exists()]

    def check(samples: list[str]) -> Iterator[Problem]:
        def do_without() -> None:
            with project.write() as connection:
                forget_sketches(connection, map(kept.__getitem__, samples))
            for sample in samples:
                (sketches.store / kept[sample]).unlink(missing_ok=True)

        try:
            sketches.read(kept[samples[0]])
        except DamagedFileError as error:
            remedy = f"Do without the sketch of {listed(samples)}. A new species is then looked for in the reads."
            yield Problem(str(error), remedy, do_without)

    groups = [[sample] for sample in sorted(kept.keys() - missing)] + ([missing] if missing else [])
    return Checked(len(kept), check_each(check, groups, threads).problems)
