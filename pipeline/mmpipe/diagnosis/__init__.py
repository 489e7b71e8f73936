"""Find the bug in the program that scored a dataset: the diagnosis of `verify.explain`.

Read in this order:

    diagnose   examines the whole run, then its files and groups apart, and words the result
    evidence   samples the faulty and the sound results
    scorers    the catalogue of wrong scorers
    naming     tests each on the sample, with or without secrets, and decides which to name
    traits     describes the wrong turns, for a bug that the catalogue lacks

It runs in the client, with NumPy: compiling each scorer would take longer than the diagnosis.
"""
