"""Finding messages: the query language, the filters and the order."""
