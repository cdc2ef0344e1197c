"""Starting runs: what a connection remembers, what a run is to do, and carrying it out."""
