"""Upstream's provenance JSON, which says how a bundle was made."""

import hashlib
import json
import time
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from metatrawl import __version__
from metatrawl.errors import InputError
from metatrawl.io.tables import read_text
from metatrawl.project.profiles import Provenance, ReadTotals, SampleProfile
from metatrawl.settings.counting import ErrorModel, ReadFilters

MANIFEST_VERSION = 1
UNKNOWN_PROVENANCE = Provenance("unknown", counts_kind="filtered")
_FILTERS = tuple(field.name for field in fields(ReadFilters) if field.name != "remove_duplicates")
"""The read filters that upstream has too."""
_ERROR_FILTER = "imported_error_filter"
"""The setting that records what was applied to counts before they were imported."""
_USUAL_DEPTH_LIMIT = 50_000


def read_filters(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: settings[name] for name in _FILTERS if name in settings}


def parse_contract(contract: dict[str, Any] | None) -> Provenance:
    if not contract:
        return UNKNOWN_PROVENANCE
    profile, null_model = contract.get("profile") or {}, contract.get("null_model")
    # Upstream writes null for a read ANI filter that is off.
    settings: dict[str, Any] = {name: 0.0 if value is None else value for name, value in read_filters(profile).items()}
    ReadFilters(**settings)
    if null_model and "min_freq" in profile:
        settings[_ERROR_FILTER] = null_model | {"min_freq": profile["min_freq"]}
    return Provenance(str((contract.get("alignment") or {}).get("aligner") or "unknown"), settings, "filtered")


def read_provenance(path: Path) -> tuple[Provenance, ReadTotals]:
    text = read_text(path)
    try:
        manifest = json.loads(text)
        if (version := manifest["manifest_version"]) != MANIFEST_VERSION:
            raise InputError(
                f"its version is {version}, and this release reads version {MANIFEST_VERSION}. If upstream MetaTrawl 2 "
                "wrote it, import the bundle without it"
            )
        totals = (manifest.get("details") or {}).get("read_totals", {})
        reads = {name: int(count) for name, count in totals.items() if name != "flags" and count is not None}
        flags = tuple(map(str, totals.get("flags", ())))
        return parse_contract(manifest.get("contract")), ReadTotals(**reads, flags=flags)
    except KeyError as error:
        raise InputError(f"{path} is not a provenance file: it has no {error}") from error
    except (InputError, ValueError, TypeError, AttributeError) as error:
        raise InputError(f"{path} cannot be read as a provenance file: {error}") from error


def provenance_text(profile: SampleProfile) -> str | None:
    """Return the JSON that says how a profile was made.

    None when it is not fully known how the counts were made: upstream refuses a file with gaps.
    """
    provenance = profile.provenance
    filters = read_filters(provenance.settings)
    errors = _error_filter(profile, provenance.error_model) or provenance.settings.get(_ERROR_FILTER)
    if len(filters) < len(_FILTERS) or not errors:
        return None
    contract = {
        "contract_version": 1,
        "alignment": {"aligner": provenance.engine},
        "profile": filters | {"min_freq": errors["min_freq"]},
        "null_model": {name: value for name, value in errors.items() if name != "min_freq"},
        "single_end_read_inclusion": "all-mapped",
    }
    canonical = json.dumps(contract, sort_keys=True, separators=(",", ":"))
    manifest = {
        "manifest_version": MANIFEST_VERSION,
        "sample_id": profile.sample_id,
        "status": "recorded",
        "created_at": time.time(),
        "contract": contract,
        "contract_id": hashlib.sha256(canonical.encode()).hexdigest(),
        "details": {"software": {"metatrawl": __version__}, "read_totals": asdict(profile.totals)},
        "references": {},
    }
    return json.dumps(manifest, indent=1, sort_keys=True) + "\n"


def _error_filter(profile: SampleProfile, model: ErrorModel | None) -> dict[str, Any] | None:
    deepest = max([_USUAL_DEPTH_LIMIT, *(genome.max_depth for genome in profile.file.genomes)])
    return asdict(model) | {"model_type": "poisson", "max_total_reads": deepest} if model else None
