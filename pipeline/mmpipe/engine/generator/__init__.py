"""Generate seeded puzzles of each kind, as arrays."""
