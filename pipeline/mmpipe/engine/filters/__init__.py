"""Solve small games by filtering a table of all their codes, with one bit for each code."""
