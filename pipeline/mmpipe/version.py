"""The release's version. Resume trusts only the parts that this version wrote."""

__version__ = "0.3.0"
