"""What a run found: its counts, its gates, and the format of its summary."""
