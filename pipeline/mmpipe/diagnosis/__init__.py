"""Find the bug in the scorer that made a dataset's faults."""
