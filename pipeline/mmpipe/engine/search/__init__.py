"""Count and list the codes that fit, without a table of the whole space."""

from mmpipe.engine.search.answers import search

__all__ = ["search"]
