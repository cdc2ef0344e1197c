"""Answers: messages, threads and channels from the tables, each with its coverage."""
