"""The values that every layer passes around."""
