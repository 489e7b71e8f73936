"""Make seeded datasets of puzzles."""
