"""Seeds channel cursors in Postgres from the messages that it has retained."""
