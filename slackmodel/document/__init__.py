"""What a message shows, as a tree. `nodes.py` has its types, and `content.py` makes one."""
