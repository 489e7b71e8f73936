"""A run's settings: each section's model, loading, overrides, and redaction of credentials."""
