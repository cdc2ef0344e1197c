"""Messages and coverage as text, Markdown and HTML. Nothing here takes a request."""
