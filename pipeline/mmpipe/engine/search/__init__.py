"""Count and list the codes that fit, without a table of the whole space."""
