"""Genomes from NCBI Datasets (API v2). Only a genome that passes every check is handed on."""

import hashlib
import json
import logging
import os
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import IO, Any

from metatrawl.archives.http import Client, PassingError, RefusedError
from metatrawl.archives.settings import ArchiveSettings
from metatrawl.errors import InputError, ToolError
from metatrawl.log import event

_DATA = "ncbi_dataset/data/"
_BATCH_TRIES = 2
_WITHDRAWN_TRIES = 4
_NO_SUCH_RECORD = (400, 404)
_BAD_JSON = (ValueError, KeyError, AttributeError, TypeError, OverflowError)
_BROKEN_ZIP = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, *_BAD_JSON)


@dataclass(frozen=True)
class Assembly:
    """A downloaded genome. `substitute` is the accession that was served, if it is not the one asked for."""

    accession: str
    fasta: bytes
    substitute: str | None = None
    taxon_id: int | None = None
    organism_name: str | None = None


def download_genomes(accessions: Sequence[str], settings: ArchiveSettings) -> Iterator[Assembly]:
    """Download up to 100 genomes.

    One is left out only if NCBI says that it is gone; any other failure is a ToolError.
    """
    datasets, left = _Datasets(settings), list(accessions)
    for assembly in datasets.download(accessions, _BATCH_TRIES):
        left.remove(assembly.accession)
        yield assembly
    for accession in left:
        if found := _download_or_substitute(datasets, accession):
            yield found


def twin_accession(accession: str) -> str:
    """Turn GCA into GCF, or the reverse.

    Both copies of an assembly share their number, but not always their version.
    """
    return {"GCF": "GCA", "GCA": "GCF"}[accession[:3]] + accession[3:]


def assembly_lengths(accessions: Sequence[str], settings: ArchiveSettings) -> dict[str, int]:
    """The bases of at most 50 assemblies. One that NCBI does not list counts as its longest version or twin, or 0."""
    numbers = {accession: accession.partition(".")[0] for accession in accessions}
    kin = {accession: (number, twin_accession(number)) for accession, number in numbers.items()}
    records = _Datasets(settings).records(*sorted({number for pair in kin.values() for number in pair}))
    known = {each["accession"]: each["length"] for each in records}
    return {
        accession: known.get(accession) or max((known[name] for name in known if name.startswith(pair)), default=0)
        for accession, pair in kin.items()
    }


def _download_or_substitute(datasets: "_Datasets", accession: str) -> Assembly | None:
    """Download an assembly or, if it is gone, its GenBank or RefSeq twin."""
    record = next(iter(datasets.records(accession)), None)
    if record and (assembly := _download_listed(datasets, accession, record)):
        return assembly
    namesake = twin_accession(accession)
    paired = (record or {}).get("paired_accession")
    for twin in datasets.records(namesake.partition(".")[0]):
        its_pair = twin.get("paired_accession")
        pairs_up = its_pair == accession or twin["accession"] == (paired or (None if its_pair else namesake))
        if pairs_up and (assembly := _download_listed(datasets, twin["accession"], twin)):
            return replace(assembly, accession=accession, substitute=twin["accession"])
    return None


def _download_listed(datasets: "_Datasets", accession: str, record: dict[str, Any]) -> Assembly | None:
    """Download an assembly that NCBI lists.

    A withdrawn one is tried too: it is often still served, and is what the screen saw.
    """
    current = record["status"] == "current"
    tries = datasets.client.settings.attempts if current else _WITHDRAWN_TRIES
    assemblies = list(datasets.download([accession], tries))
    if current and not assemblies:
        raise ToolError(f"NCBI lists {accession} as current, but {tries} downloads of it were damaged or empty")
    return assemblies[0] if assemblies else None


class _Datasets:
    def __init__(self, settings: ArchiveSettings) -> None:
        key = os.environ.get("NCBI_API_KEY", "").strip()
        if not re.fullmatch(r"[!-~]*", key):
            raise InputError("NCBI_API_KEY holds characters that no key has")
        # NCBI allows 5 requests a second, or 10 with a key.
        self.client = Client(settings, 9 if key else 4.5, {"api-key": key} if key else {})
        self.root = f"{settings.ncbi_url.rstrip('/')}/genome/accession"

    def records(self, *accessions: str) -> list[dict[str, Any]]:
        """The reports of accessions, replaced and suppressed ones too. Without a version, of all its versions."""
        query = "filters.assembly_version=all_assemblies&page_size=1000"
        url = f"{self.root}/{','.join(accessions)}/dataset_report?{query}"
        try:
            records = self.client.report(url, _parse_reports)
        except RefusedError as error:
            # An unknown accession gets an empty report, so a refusal says nothing about the genome.
            raise ToolError(f"NCBI refuses our requests; check NCBI_API_KEY and archives.ncbi_url. {error}") from error
        return [record for record in records if any(_is_version_of(record["accession"], a) for a in accessions)]

    def download(self, accessions: Sequence[str], tries: int) -> Iterator[Assembly]:
        """Yield the genomes that arrive sound. Each further try asks only for the rest."""
        left = list(accessions)
        for failures in range(tries):
            if not left:
                return
            if failures:
                self.client.back_off(failures)
            with tempfile.TemporaryFile() as package:
                self._save_package(left, package)
                for accession in list(left):
                    if assembly := _checked_assembly(package, accession):
                        left.remove(accession)
                        yield assembly

    def _save_package(self, accessions: Sequence[str], file: IO[bytes]) -> None:
        url = f"{self.root}/{','.join(accessions)}/download?include_annotation_type=GENOME_FASTA"

        def attempt() -> None:
            file.seek(0)
            file.truncate()
            with self.client.open(url, {"Accept": "application/zip"}) as response:
                shutil.copyfileobj(response, file)
                if response.length:
                    raise PassingError("the connection was cut")

        try:
            self.client.retrying(url, attempt)
        except RefusedError as error:
            if error.status not in _NO_SUCH_RECORD:
                raise


def _parse_reports(body: bytes) -> list[dict[str, Any]]:
    try:
        return [
            {
                "accession": record["accession"].strip(),
                "paired_accession": record.get("paired_accession"),
                "status": record.get("assembly_info", {}).get("assembly_status", "current"),
                "length": int(record.get("assembly_stats", {}).get("total_sequence_length", 0)),
            }
            for record in json.loads(body).get("reports", [])
        ]
    except _BAD_JSON as error:
        raise PassingError(f"the reply is not a dataset report: {body[:80]!r}") from error


def _is_version_of(found: str, accession: str) -> bool:
    return accession in (found, found.partition(".")[0])


def _checked_assembly(file: IO[bytes], accession: str) -> Assembly | None:
    """A genome from a package; None if it is missing, or fails the zip's CRC, NCBI's md5 or the assembly's length."""
    try:
        with zipfile.ZipFile(file) as package:
            names = package.namelist()
            genomes = (re.fullmatch(rf"{_DATA}([^/]+)/\1_[^/]*genomic\.fna", name) for name in names)
            member = next((found for found in genomes if found and _is_version_of(found[1], accession)), None)
            if member is None:
                return None
            fasta = package.read(member[0])
            md5 = hashlib.md5(fasta, usedforsecurity=False).hexdigest()
            if "md5sum.txt" in names and md5.encode() not in package.read("md5sum.txt"):
                raise ValueError("its md5 is not the one in md5sum.txt")
            report = _report_of(package, member[1])
            _check_sequence(fasta, int(report.get("assemblyStats", {}).get("totalSequenceLength", 0)))
            organism = report.get("organism", {})
            return Assembly(accession, fasta, None, organism.get("taxId"), organism.get("organismName"))
    except _BROKEN_ZIP as error:
        event(logging.WARNING, genome=accession, step="cache", status="damaged-download", cause=error)
        return None


def _report_of(package: zipfile.ZipFile, accession: str) -> dict[str, Any]:
    """The package's report on an assembly; empty if there is none, as happens for replaced assemblies."""
    name = _DATA + "assembly_data_report.jsonl"
    reports = map(json.loads, package.read(name).splitlines() if name in package.namelist() else ())
    return next((report for report in reports if report.get("accession") == accession), {})


def _check_sequence(fasta: bytes, length: int) -> None:
    """Refuse text that is not FASTA or is too short.

    The reported length may leave out organelles, so a longer one is sound.
    """
    letters = b"".join(record.partition(b"\n")[2] for record in fasta.split(b"\n>")).translate(None, b"\r\n")
    if not fasta.startswith(b">") or not letters.isalpha():
        raise ValueError("it is not FASTA")
    if len(letters) < length:
        raise ValueError(f"it has {len(letters)} of {length} bases")
