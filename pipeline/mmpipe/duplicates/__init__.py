"""Find duplicates, repeated ids and leaks between splits, across a whole dataset.

Verifying gives each record its `puzzle_key` (see `engine.canonical.keys`). `stage` then compares
keys and ids in three steps on the workers, and is written to be read from the top:

    bucketing   hashes the rows of some parts, and writes them out in buckets
    matching    compares the hashes of one bucket
    flagging    carries the outcomes back to the rows, and stores three bits for each
"""
