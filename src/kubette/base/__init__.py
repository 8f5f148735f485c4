"""What every layer stands on: the clock, task supervision, PKI and feature gates."""
