"""Every word that a person sees in a message: its markup, its blocks and all its other parts."""
