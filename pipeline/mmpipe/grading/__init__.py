"""Grade a player's answers and guesses. A player's mistake is no fault of the dataset."""
