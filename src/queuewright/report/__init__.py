"""A study as sentences, charts and one offline page."""
