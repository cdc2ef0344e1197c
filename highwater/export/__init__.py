"""Getting messages out: as JSONL, CSV or Markdown, with their coverage beside them."""
