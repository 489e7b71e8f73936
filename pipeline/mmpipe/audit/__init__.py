"""Step 4: what holds across the dataset: statistics, gates and the diagnosis."""
