"""A run: its config, its shards, its cluster and its output folder."""
