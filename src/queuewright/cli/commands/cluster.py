"""`qw cluster`."""
