"""Public traces of GPU clusters."""
