"""What the sessions and chunks of an archive record: which channels were fetched, and how far."""
