"""Which of the catalogue's strains one sample carries, and with what shares."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import pdtrc

from metatrawl.tracking import evidence_kernels as kernels
from metatrawl.tracking.bounds import Threshold
from metatrawl.tracking.catalogue import STRAY_MARKERS, Catalogue
from metatrawl.tracking.evidence import Evidence
from metatrawl.tracking.evidence_kernels import Floats
from metatrawl.tracking.families import lacks_own_markers, likeliest_member
from metatrawl.tracking.founders import NO_STRAIN
from metatrawl.tracking.places import Flags
from metatrawl.tracking.trials import TOO_FEW, Trial

MOST_STRAINS = 3
LEAST_SHARE = 0.005
"""Fewer reads than this are what samples of one sequencing run lend each other."""
_SHOWN, DOUBTFUL = 1e-6, 1e-3
"""Chances that so many markers show without the strain."""
_MOST_CANDIDATES = 8
_READS_TO_DETECT = 7
_CLEARLY_DOMINANT = 0.75
_UNEVEN = 0.1
"""Two sets of markers of one strain may give shares that differ by this part."""


@dataclass(frozen=True, eq=False)
class MarkerScreen:
    """For each of the catalogue's strains: the chance that so many markers show without it, and the least share at
    which they would have.
    """

    chances: Floats
    least_shares: Floats

    @cached_property
    def candidates(self) -> list[int]:
        """The strains that are worth a trial, the likeliest first."""
        shown = np.flatnonzero(self.chances < _SHOWN)
        return shown[np.argsort(self.chances[shown], kind="stable")[:_MOST_CANDIDATES]].tolist()


class Detection(NamedTuple):
    """`trials` are those of the strains that the sample carries, the commonest first.

    `limits` has, for each of the catalogue's strains, the least share at which it would have been found. That is
    infinite if something shows of it, but too little to tell.
    """

    trials: list[Trial]
    limits: NDArray[np.float32]


class SampleSearch:
    """One sample against a catalogue. `dominant` is the strain that distances gave it, if any."""

    def __init__(
        self, number: int, sample: Evidence, catalogue: Catalogue, threshold: Threshold, dominant: int
    ) -> None:
        self._number, self._sample, self._catalogue = number, sample, catalogue
        self._threshold, self._dominant = threshold, dominant
        self._own, self._of_family = _screen(sample, catalogue)
        self._rejected, self._unresolved = set[int](), set[int]()
        self._by_family = {dominant} & catalogue.families.keys() - set(self._own.candidates)

    @property
    def suspects(self) -> set[int]:
        """All strains that `detect` will look at."""
        return {self._dominant, *self._own.candidates, *self._of_family.candidates} - {NO_STRAIN}

    def detect(self, not_dominant: Flags) -> Detection:
        """Distances have ruled out the `not_dominant` as the commonest strain."""
        present = [strain for strain in dict.fromkeys([self._dominant, *self._own.candidates]) if strain != NO_STRAIN]
        trials, asked = self._credible(present, not_dominant), set[int]()
        for strain in self._of_family.candidates:
            if strain not in asked:
                asked |= {strain, *self._catalogue.families[strain].kin}
                if (member := self._member_besides(trials, strain)) is not None:
                    self._by_family.add(member)
                    trials = self._credible([*(trial.strain for trial in trials), member], not_dominant)
        return Detection(trials[:MOST_STRAINS], self.limits())

    def limits(self) -> NDArray[np.float32]:
        own, family = self._own, self._of_family
        family_shows = family.chances < DOUBTFUL
        limits = np.where(family_shows, own.least_shares, np.minimum(own.least_shares, family.least_shares))
        unclear = (own.chances < DOUBTFUL) | (family_shows & (family.chances >= _SHOWN))
        unclear[list(self._unresolved)] = True
        unclear[list(self._rejected)] = False
        return np.where(unclear, np.inf, limits).astype(np.float32)

    def _credible(self, present: list[int], not_dominant: Flags) -> list[Trial]:
        """Drop the least credible strain until all are credible together."""
        while present:
            trials = [self._trial(strain, [other for other in present if other != strain]) for strain in present]
            trials.sort(key=lambda trial: -trial.share().value)
            if (worst := _least_credible(trials, self._threshold, self._dominant, not_dominant)) is not None:
                self._rejected.add(worst)
            elif (worst := _one_too_many(trials, self._dominant)) is None:
                return trials
            present.remove(worst)
        return []

    def _trial(self, strain: int, others: Sequence[int]) -> Trial:
        return Trial(self._number, self._sample, self._catalogue, strain, others, strain in self._by_family)

    def _member_besides(self, trials: Sequence[Trial], strain: int) -> int | None:
        """The member of this strain's family that has the reads of its markers which the `trials` leave over."""
        sample, catalogue, carried = self._sample, self._catalogue, [trial.strain for trial in trials]
        members = {strain, *catalogue.families[strain].kin}
        if members & self._by_family & set(carried) or not (share := self._share_left_over(trials, strain)):
            return None
        members -= {*carried, *self._rejected}
        self._rejected |= {member for member in members if lacks_own_markers(sample, catalogue, member, share)}
        if not (possible := sorted(members - self._rejected)):
            return None
        best = likeliest_member(sample, catalogue, possible, share, carried)
        if best not in catalogue.families:
            self._unresolved.update(possible)
            return None
        return best

    def _share_left_over(self, trials: Sequence[Trial], strain: int) -> float:
        """Of this strain's family, beyond its members among the `trials`. It is 0 if they may explain all."""
        others = [trial.strain for trial in trials]
        family = Trial(self._number, self._sample, self._catalogue, strain, others, by_family=True)
        whole = family.markers.share()
        found = [trial.marker_share for trial in trials if trial.strain in {strain, *family.kin}]
        rest = whole.value - sum(share.value for share in found)
        error = float(np.linalg.norm([share.error for share in (whole, *found)]))
        return rest if not found or rest >= TOO_FEW * error + _UNEVEN * whole.value else 0


def _screen(sample: Evidence, catalogue: Catalogue) -> list[MarkerScreen]:
    """Look the sample up at the markers of all strains, and at those of their families."""
    markers, owners, sets = catalogue.all_markers, catalogue.owners, 2 * len(catalogue.strains)
    tally = kernels.tally_markers(
        *sample.reads_of(markers, catalogue.reference), markers, owners, sets, sample.noise.error_to, STRAY_MARKERS
    )
    found = screened(*tally, sample.least_reads)
    return list(map(MarkerScreen, np.split(found.chances, 2), np.split(found.least_shares, 2)))


def screened(seen: Floats, background: Floats, reads: Floats, depths: Floats, least_reads: int) -> MarkerScreen:
    """What the results of `tally_markers` say about each set of markers."""
    chances, shows = np.ones(len(seen)), (seen > 0) & (reads >= LEAST_SHARE * depths)
    chances[shows] = pdtrc(seen[shows] - 1, background[shows])
    return MarkerScreen(chances, np.maximum(LEAST_SHARE, _READS_TO_DETECT * least_reads / np.maximum(depths, 1e-9)))


def _least_credible(trials: Sequence[Trial], threshold: Threshold, dominant: int, not_dominant: Flags) -> int | None:
    """The strain that is least likely to be there, unless all are credible. The commonest comes first."""
    doubted = [trial for trial in trials if trial.strain != dominant]
    for trial in doubted:
        if not_dominant[trial.strain] and trial.marker_share.value > _CLEARLY_DOMINANT:
            return trial.strain
    for trial in reversed(doubted):
        if trial.has_markers_alone() and trial is not trials[0]:
            return trial.strain
    missing = {trial.strain: trial.missing_markers(threshold) for trial in doubted}
    if missing and missing[worst := max(missing, key=missing.__getitem__)] > TOO_FEW:
        return worst
    for trial in reversed(trials[1:]):
        if trial.strain not in {dominant, *trials[0].kin} and not trials[0].leaves_room_for(trial.marker_share.value):
            return trial.strain
    return None


def _one_too_many(trials: Sequence[Trial], dominant: int) -> int | None:
    """If the markers' shares add up to more than all reads, two strains stand for the same one."""
    shares = [trial.marker_share for trial in trials]
    excess = sum(share.value for share in shares) - 1
    if excess < 2.5 * np.sqrt(sum(share.error**2 for share in shares)):
        return None
    suspects = [
        trial
        for trial, share in zip(trials[1:], shares[1:], strict=True)
        if trial.strain != dominant and excess > 0.6 * share.value
    ]
    suspects.sort(key=lambda trial: trial.markers.seen)
    return suspects[0].strain if suspects else None
