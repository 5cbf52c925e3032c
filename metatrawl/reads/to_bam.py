"""Run as a program: standard input, in any format that htslib reads, to uncompressed BAM on standard output.

The arguments are the number of threads and, for a CRAM file, its reference. pysam's samtools takes over the standard
streams, so it cannot run in a thread.
"""

import sys

import pysam

_ALL_BUT_TAGS = 0x7FF


def main(threads: str, reference: str) -> None:
    options = ["-u", "--no-PG", "-@", str(int(threads) - 1)]
    try:
        if reference:
            pysam.quickcheck("-u", "/dev/stdin")  # `view` passes a file that is cut between two containers
            options += ["--input-fmt-option", f"required_fields={_ALL_BUT_TAGS}", "--reference", reference]
        pysam.view(*options, "-", catch_stdout=False)
    except pysam.SamtoolsError as error:
        sys.exit(str(error.value).rpartition("stderr=")[2])


if __name__ == "__main__":
    main(*sys.argv[1:])
