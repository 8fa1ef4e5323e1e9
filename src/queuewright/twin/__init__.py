"""Finding the rules under which a replay behaves like the site's own scheduler."""
