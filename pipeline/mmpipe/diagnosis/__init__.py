"""Find the bug in the program that scored a dataset: the diagnosis of `verify.explain`.

Read in this order:

    diagnose   examines the whole run, and then its files and groups apart
    evidence   samples the faulty and the sound results
    scorers    the catalogue of wrong scorers
    naming     decides which of them to name
    trial      tests one on a record, with or without its secret
    traits     describes the wrong turns, for a bug that the catalogue lacks
    wording    what the terminal and the page say

It runs in the client, and so uses NumPy: loading numba would take longer than the diagnosis.
"""
