"""Upstream's provenance JSON, which says how a bundle was made."""

import hashlib
import json
import time
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from metatrawl import __version__
from metatrawl.errors import InputError
from metatrawl.project.profiles import Provenance, ReadTotals, SampleProfile
from metatrawl.settings import ReadFilters
from metatrawl.tables import read_text

MANIFEST_VERSION = 1
UNKNOWN_PROVENANCE = Provenance("unknown", counts_kind="filtered")
_FILTERS = tuple(field.name for field in fields(ReadFilters))


def read_filters(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: settings[name] for name in _FILTERS if name in settings}


def parse_contract(contract: dict[str, Any] | None) -> Provenance:
    if not contract:
        return UNKNOWN_PROVENANCE
    stated = read_filters(contract.get("profile") or {})
    # Upstream writes null for a read ANI filter that is off.
    filters = {name: 0.0 if value is None else value for name, value in stated.items()}
    ReadFilters(**filters)
    return Provenance(str((contract.get("alignment") or {}).get("aligner") or "unknown"), filters, "filtered")


def read_provenance(path: Path) -> tuple[Provenance, ReadTotals]:
    text = read_text(path)
    try:
        manifest = json.loads(text)
        if (version := manifest["manifest_version"]) != MANIFEST_VERSION:
            raise InputError(f"its version is {version}, and this release reads version {MANIFEST_VERSION}")
        totals = (manifest.get("details") or {}).get("read_totals", {})
        reads = {name: int(count) for name, count in totals.items() if name != "flags" and count is not None}
        flags = tuple(map(str, totals.get("flags", ())))
        return parse_contract(manifest.get("contract")), ReadTotals(**reads, flags=flags)
    except KeyError as error:
        raise InputError(f"{path} is not a provenance file: it has no {error}") from error
    except (InputError, ValueError, TypeError, AttributeError) as error:
        raise InputError(f"{path} cannot be read as a provenance file: {error}") from error


def provenance_text(profile: SampleProfile) -> str:
    provenance = profile.provenance
    contract: dict[str, Any] = {
        "contract_version": 1,
        "alignment": {"aligner": provenance.engine},
        "profile": read_filters(provenance.settings),
        "null_model": {},
    }
    if model := provenance.error_model:
        contract["profile"]["min_freq"] = model.min_freq
        contract["null_model"] = {
            "model_type": "poisson",
            "error_rate": model.error_rate,
            "p_threshold": model.p_threshold,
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
