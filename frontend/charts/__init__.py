"""Charts of states and counts. They are for show, and so use plain arithmetic."""
