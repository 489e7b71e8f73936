"""Grade a player's answers and guesses. A player's mistake is no fault of the dataset.

In the order in which a run comes to them:

- `answers` gives the columns for a record's answer, options and key;
- `play` gives the columns for each turn, and is behind `Game.grade` and `Game.best`;
- `counts` totals those turns for the summary, and does without numba, which `play` loads;
- `tables` turns the summary's totals into the tables and charts that people see.
"""
