"""Reading the store: messages, records, and the names of channels and people."""
