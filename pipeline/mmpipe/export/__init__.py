"""Copy the input without the records that are dropped."""
