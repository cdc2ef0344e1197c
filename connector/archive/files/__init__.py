"""The links to files, which only archives hold with their tokens."""
