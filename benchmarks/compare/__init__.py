"""kubette beside upstream, on the same work: `make bench`."""
