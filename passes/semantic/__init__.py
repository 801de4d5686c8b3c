"""Passes that the interpreter sees too. They never know the target."""
