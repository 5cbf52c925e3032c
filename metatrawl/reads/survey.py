"""What a sample's reads turned out to be like."""

import threading
from dataclasses import dataclass, field

import numpy as np

from metatrawl.reads.batch import SINGLE, Bytes, Integers, Reads
from metatrawl.reads.fastq import TextBatch
from metatrawl.reads.fastq_kernels import qualities_vary


@dataclass
class ReadSurvey:
    reads_in: int = 0
    out_of_step: bool = False
    unequal_counts: bool = False
    qualities_seen: bool = False
    qualities_vary: bool = False
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def read(self, batch: TextBatch) -> Reads:
        """The batch's reads, taken note of. Threads may call this at once."""
        reads = batch.reads()
        with self._lock:
            self.reads_in += len(reads.starts)
            self.unequal_counts |= batch.surplus
            self.out_of_step |= batch.second is not None and bool(np.any(reads.roles == SINGLE))
            self.see_qualities(reads.qualities, reads.starts, reads.lengths)
        return reads

    def see_qualities(self, qualities: Bytes, starts: Integers, lengths: Integers) -> None:
        self.qualities_seen |= len(starts) > 0
        self.qualities_vary = self.qualities_vary or qualities_vary(qualities, starts, lengths)

    @property
    def flags(self) -> tuple[str, ...]:
        raised = {
            "constant_qualities": self.qualities_seen and not self.qualities_vary,
            "mates_out_of_step": self.out_of_step,
            "unequal_mate_counts": self.unequal_counts,
        }
        return tuple(flag for flag, is_raised in raised.items() if is_raised)
