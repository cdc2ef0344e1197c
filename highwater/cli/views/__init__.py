"""Results as people read them. Nothing here asks the store."""
