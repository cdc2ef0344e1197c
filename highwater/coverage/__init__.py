"""How far the store can be trusted: verdicts, remedies and acknowledgements."""
