"""`qw factorize`."""
