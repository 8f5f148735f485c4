"""What a node has and uses, and what it does when that runs short."""
