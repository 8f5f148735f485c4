"""API Priority and Fairness: which request from the network runs next, and which is turned away."""
