"""Highwater's answers as MCP tools. docs/agents.md describes them."""
