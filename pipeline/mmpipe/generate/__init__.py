"""Make seeded datasets of puzzles, for `mmpipe generate` and `input.generate`.

Read in this order:

    records   makes any records of a dataset as tables, and plants their faults
    puzzles   makes each kind of puzzle
    options   finds the wrong options of a multiple-choice question
    splits    chooses distinct puzzles, and deals them into splits
    stage     makes a run's input on its workers, and mends it

Every random draw comes from a key that is derived from the seed, the record's number and a label.
So a record depends on no other, and a label's text must never change.
"""
