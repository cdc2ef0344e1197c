"""The HTTP routes. Each parses a request, calls `Highwater` and returns what it gave."""
