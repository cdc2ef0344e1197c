"""Reading slackdump's SQLite archives. Their SQL appears nowhere else."""
