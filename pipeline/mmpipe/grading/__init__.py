"""Grade a player's answers and guesses."""
