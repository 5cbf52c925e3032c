"""Failures that a user can act on. Any other exception is a bug and keeps its traceback."""

VERIFY_ADVICE = " `metatrawl verify` offers a repair."
RESTORE_ADVICE = " If the store is lost, or newer than the catalog, `metatrawl restore` marks what to profile again."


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


def without_advice(message: str) -> str:
    """Return a message for `verify` and `restore` to show, which need not recommend themselves."""
    return message.replace(VERIFY_ADVICE, "").replace(RESTORE_ADVICE, "")


def require_version(what: object, found: object, supported: int) -> None:
    """Refuse a stored format that this release does not know."""
    if str(found) != str(supported):
        raise FormatVersionError(
            f"{what} has format version {found}, and this release reads version {supported}. "
            "If a later MetaTrawl wrote it, upgrade."
        )
