"""Verify datasets of guess-history puzzles."""
