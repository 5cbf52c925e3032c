"""Finding the links of a project's samples, and saying why some have none."""

from metatrawl.project.catalog import Project
from metatrawl.project.linkage import linkage_files
from metatrawl.project.profiles import GenomeProfile
from metatrawl.settings.counting import ASSEMBLY_ENGINE
from metatrawl.store.linkage import LinkageFiles
from metatrawl.store.links import Links, decode_links

_ISOLATE = "An isolate is one assembled sequence, so it has no linkage. To get some, add its reads as a sample."
_IMPORTED = (
    "An imported profile has counts but no reads, so it has no linkage. To get it, profile the sample from its reads "
    "or its BAM."
)
_NOT_COLLECTED = (
    "Linkage was not kept when the reads were counted, as with MetaTrawl 2.0.0 or `collect_linkage = false`. To get "
    "it, run `metatrawl runs retry --include-complete` for the sample, and then sync-profile with that setting on."
)


class ProjectLinks:
    def __init__(self, project: Project) -> None:
        self._store = LinkageFiles(project.store_folder)
        with project.read() as connection:
            self._files = linkage_files(connection)

    @property
    def is_empty(self) -> bool:
        return not self._files

    def has(self, profile: GenomeProfile) -> bool:
        return profile.sample_id in self._files

    def of(self, profile: GenomeProfile) -> Links | None:
        """The links of a sample's genome, on the cells of its stored reference. None if they were not collected."""
        if not self.has(profile):
            return None
        frames = self._store.frames(self._files[profile.sample_id], profile.stored)
        return decode_links(frames) if frames else Links.none()

    @staticmethod
    def why_not(profile: GenomeProfile) -> str:
        """Why a sample has no linkage, and how to get it."""
        if profile.provenance.engine == ASSEMBLY_ENGINE:
            return _ISOLATE
        return _NOT_COLLECTED if profile.provenance.counts_kind == "raw" else _IMPORTED
