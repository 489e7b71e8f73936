"""Draft a config from a sample of the data. Start reading at `search.py`."""
