"""The records of each stream, and the loops that read the archives, ask the policy and send."""
