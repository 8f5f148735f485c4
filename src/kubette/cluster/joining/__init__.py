"""A node on a machine of its own. Nothing here may need Linux, or signals: only the runtime does."""
