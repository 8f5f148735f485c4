"""The revisioned log that holds every object."""
