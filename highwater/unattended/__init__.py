"""Running for years: the status, the schedule, and telling the owner what changed."""
