"""`qw forecast`."""
