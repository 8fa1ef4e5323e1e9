"""What each command tells people, and programs, when it is done."""
