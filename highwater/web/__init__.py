"""The web page: rendered on the server, from what `Highwater` answers. See docs/web.md."""
