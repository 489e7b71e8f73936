"""Step 3: puzzles to result rows."""
