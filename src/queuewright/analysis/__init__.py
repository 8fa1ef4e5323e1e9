"""What a schedule says: how long jobs waited, why, and how that compares with another."""
