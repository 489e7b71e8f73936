"""Keys that are equal exactly for the same puzzle, and the matching of many such keys."""
