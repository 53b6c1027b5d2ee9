"""The one way in which commands write, so that none costs the user a file."""

from bitfleet.outputs.claim import Output, claim_output, claim_outputs
from bitfleet.outputs.kinds import MODEL, REPORT, FileKind, FolderKind

__all__ = ["MODEL", "REPORT", "FileKind", "FolderKind", "Output", "claim_output", "claim_outputs"]
