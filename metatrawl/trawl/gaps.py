"""The samples that may hold a species, but of which the project has no current counts to search."""

from metatrawl.changes.notice import outdated_for_results
from metatrawl.changes.species import NewSpecies, missing_from_results
from metatrawl.project.catalog import Project, remembered
from metatrawl.project.profiles import profiled_samples
from metatrawl.project.runs import PENDING, STOPPED, run_states
from metatrawl.project.sources import GenomeSources
from metatrawl.store.sketches import Sketches


class Gaps:
    """`outdated` are the samples whose inputs have changed, so that none of their counts hold."""

    def __init__(self, project: Project) -> None:
        self._project, self.outdated = project, outdated_for_results(project)
        with project.read() as connection:
            known, states, profiled = remembered(connection), run_states(connection), profiled_samples(connection)
            self.sources = GenomeSources.from_settings(project, known)
            screened = NewSpecies.find(project, connection, self.sources, known).samples
        self._unexamined = {sample.sample_id for sample in screened if sample.finding not in ("nothing", "dropped")}
        causes = {
            name: "it is waiting to be profiled again" if name in profiled else "it is not profiled"
            for name, state in states.items()
            if state in (*PENDING, "unavailable")
        }
        self._waiting = {
            name: f"{cause}; {'`runs list --failed` says why' if states[name] in STOPPED else 'run sync-profile'}"
            for name, cause in (causes | self.outdated).items()
        }

    @property
    def samples(self) -> set[str]:
        """All that may hold a species which their profiles do not show."""
        return self._unexamined.union(self._waiting)

    def reasons(self, genome: str) -> dict[str, str]:
        """Why each sample that has no current counts of this genome may still hold it."""
        missing = missing_from_results(self._project, [genome]) if self._unexamined else ()
        return {name: why for other, name, why in missing if other == genome} | self._waiting

    def genomes(self) -> list[str]:
        """The cached genomes that the screen may find in such samples. Until a sync has listed those, any may."""
        if not (self.samples and (databases_id := self.sources.sylph_db_id())):
            return []
        cached = self.sources.cache.genomes()
        screened = Sketches(self._project.store_folder).listed_genomes(databases_id) or cached
        held = {genome for genome, _, _ in missing_from_results(self._project, ())}
        return sorted(held.union(screened).intersection(cached))
