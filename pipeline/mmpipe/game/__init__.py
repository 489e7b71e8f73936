"""The games: their rules, their notation, and what makes a record valid."""
