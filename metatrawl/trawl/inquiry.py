"""The strain model, run on the queries and some samples as if they were one study."""

from collections.abc import Sequence

import numpy as np

from metatrawl.tracking.bounds import Threshold
from metatrawl.tracking.contents import Carried
from metatrawl.tracking.evidence import Evidence
from metatrawl.tracking.founders import NO_STRAIN
from metatrawl.tracking.genotypes import Bases, Genotype
from metatrawl.tracking.pairs import Pairs
from metatrawl.tracking.readings import Reading
from metatrawl.tracking.track import track_and_catalogue
from metatrawl.trawl.findings import NO_SIGN, SearchFinding

Weighed = tuple[Evidence, Genotype]

_LITTLE_COMPARED = 0.1
"""Of the genome. So little may be just the conserved genes, where the reads of a commoner relative pile up."""
_HIGH_LIMIT, _SOME_MARKERS = 0.5, 7
_BEYOND = "the sample's one strain is beyond the threshold"


class Inquiry:
    """It is its own `Cohort`, in which the queries come first. `strains` has each query's, or NO_STRAIN."""

    def __init__(
        self,
        queries: Sequence[Weighed],
        samples: Sequence[Weighed],
        reference: Bases,
        threshold: Threshold,
        threads: int,
    ) -> None:
        self.reference, self.threshold = reference, threshold
        self.outlines, self._dominant = zip(*queries, *samples, strict=True)
        self._tracked, self.catalogue = track_and_catalogue(self, threshold, threads)
        self.strains = [contents.commonest for contents in self._tracked.contents[: len(queries)]]
        everyone = np.arange(len(self.outlines))
        self._judged = Pairs(self._tracked, threshold).judge(everyone[: len(queries), None], everyone)

    def evidence(self, sample: int) -> Evidence:
        return self.outlines[sample]

    def dominant(self, sample: int) -> Genotype:
        return self._dominant[sample]

    def findings(self, place: int) -> list[SearchFinding]:
        """Of the sample at this place among the samples, for each query."""
        return [self._finding(query, len(self.strains) + place) for query in range(len(self.strains))]

    def _finding(self, query: int, sample: int) -> SearchFinding:
        strain, tracked = self.strains[query], self._tracked
        verdict = next((name for name, holds in self._judged._asdict().items() if holds[query, sample]), "insufficient")
        held = next((held for held in tracked.contents[sample].carried if held.strain == strain), None)
        limit = np.inf if strain == NO_STRAIN else float(tracked.limits[sample, strain])
        found = SearchFinding(verdict, self._reason(verdict, query, sample, held, limit))
        if positions := int(tracked.distances.positions[query, sample]):
            differences = int(tracked.distances.differences[query, sample])
            found = found._replace(clonal_differences=differences, clonal_positions=positions)
        if held and verdict != "different":
            return found._replace(
                share=held.share,
                share_low=held.low,
                share_high=held.high,
                markers_seen=held.markers_seen,
                markers_expected=held.markers_expected,
                resolution_per_mb=1e6 * held.resolution,
            )
        if strain == NO_STRAIN:
            return found
        markers = Reading.of(self.evidence(sample), self.catalogue.markers[strain], self.reference)
        found = found._replace(markers_seen=markers.seen, detection_limit=limit if limit <= 1 and not held else None)
        rests_on_little = found.reason == _BEYOND and positions < _LITTLE_COMPARED * self.threshold.length
        if rests_on_little and (limit >= _HIGH_LIMIT or markers.seen >= _SOME_MARKERS):
            return found._replace(verdict="insufficient", reason="the little that was compared may be a relative's")
        return found

    def _reason(self, verdict: str, query: int, sample: int, held: Carried | None, limit: float) -> str:
        if verdict == "same":
            return "the commonest strain is within the threshold"
        if verdict == "probable":
            return "its markers show as often as its share predicts"
        if verdict == "different":
            distances = self._tracked.distances
            is_beyond = self.threshold.is_beyond(distances.differences[query], distances.positions[query])[sample]
            if is_beyond and not self._tracked.contents[sample].is_mixed:
                return _BEYOND
            return f"{NO_SIGN}, or only as a relative's would"
        if self.outlines[sample].is_sliver:
            return "the reads cover only a sliver of the genome"
        if self.strains[query] == NO_STRAIN:
            return "the query has no markers of its own"
        if held:
            return "its markers show, but a close relative cannot be ruled out"
        return "too few markers show to claim it, and too many to deny it" if np.isinf(limit) else "too few reads"
