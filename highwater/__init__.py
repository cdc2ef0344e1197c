"""What the owner touches: the command line, the HTTP routes, coverage and audit."""
