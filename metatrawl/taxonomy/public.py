"""The ids under which public catalogues list a genome."""

import re

_PUBLIC_ID = re.compile(r"GC[AF](_\d+)|(MGYG\d+)")


def public_id(name: str) -> str | None:
    """What a name has in common with all spellings of an NCBI or MGnify accession; None if it holds none.

    An assembly's versions, and its copies in GenBank and RefSeq, are one species. So RS_GCF_000005845.2 and
    GCA_000005845.1_genomic.fna both give GC_000005845.
    """
    found = _PUBLIC_ID.search(name)
    return found and (found[2] or f"GC{found[1]}")
