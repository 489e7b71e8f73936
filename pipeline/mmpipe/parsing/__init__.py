"""Strict readers of JSON, YAML and loose values. Knows no game."""
