"""Step 2: raw records to puzzles, by the pydantic model or its vectorised twin."""
