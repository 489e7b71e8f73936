"""Step 1: files to batches of raw records."""
