"""Pure logic that several components need."""
