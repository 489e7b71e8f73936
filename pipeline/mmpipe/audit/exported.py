"""The counts of an export."""

from mmpipe.audit.additive import Additive


class Exported(Additive):
    """How the export divided the records. The two add up to `rows`."""

    kept: int = 0
    rejected: int = 0
    """Records of a kind in `export.drop`, whether or not `export.rejects` stores them."""
