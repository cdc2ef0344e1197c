"""How far the store can be trusted: verdicts, gaps, remedies and the audit."""
