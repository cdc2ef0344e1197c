"""Running for years: which gaps need the owner, the status, the schedule, and compacting."""
