"""Failures that a user can act on. Any other exception is a bug and keeps its traceback."""

import math


class MetaTrawlError(Exception):
    """The message names the file or sample and the cause."""


class InputError(MetaTrawlError):
    """A file, name or setting is wrong. Trying again cannot help."""


class DamagedFileError(MetaTrawlError):
    """A file that we stored is missing, altered, or of a version that this release cannot read."""


class FormatVersionError(DamagedFileError):
    """Another release wrote the file. It is sound, and must not be repaired."""


class ToolError(MetaTrawlError):
    """A program or a remote service failed. Trying again may help."""


class ServerError(ToolError):
    """The Prefect server is lost or cannot be used."""


class UnsupportedReadsError(MetaTrawlError):
    """The reads are sound but of a kind that we do not profile; the sample is skipped with this reason."""


class ProfileCountsUnavailableError(MetaTrawlError):
    """The sample came from allele-mask storage, which keeps alleles but no counts."""


def require_range(name: str, value: float | None, low: float, high: float = math.inf) -> None:
    """Refuse a setting outside its range. None is a setting that was not given."""
    if value is not None and not (low <= value <= high and math.isfinite(value)):
        rule = f"a number of at least {low}" if high == math.inf else f"from {low} to {high}"
        raise InputError(f"{name} is {value!r}, but must be {rule}")


def require_version(what: object, found: object, supported: int) -> None:
    """Refuse a stored format that this release does not know."""
    if str(found) != str(supported):
        raise FormatVersionError(
            f"{what} has format version {found}, and this release reads version {supported}. "
            "If a later MetaTrawl wrote it, upgrade."
        )
