"""The export: a copy of the input's records, divided into the kept and the rejected."""
