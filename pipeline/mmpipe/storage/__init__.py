"""File systems, checkpoints, the lock and the output folder."""
