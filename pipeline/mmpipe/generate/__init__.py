"""Make seeded datasets of puzzles, for `mmpipe generate` and `input.generate`.

Read in this order:

    records   makes any records of a dataset as tables, plants their faults, and deals splits
    puzzles   makes each kind of puzzle, and the options of a multiple-choice question
    stage     makes a run's input on its workers, and mends it

Every random draw comes from a key that is derived from the seed, the record's number and a label.
So a record depends on no other, and a label's text must never change.
"""
