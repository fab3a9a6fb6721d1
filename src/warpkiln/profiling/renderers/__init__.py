"""A profile as a table, as a page and as JSON."""
