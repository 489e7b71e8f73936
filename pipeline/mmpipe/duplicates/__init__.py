"""Find duplicates, repeated ids and leaks between splits, across a whole dataset."""
