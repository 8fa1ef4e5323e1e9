"""`qw aggregate`."""
