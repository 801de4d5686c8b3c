"""Speed bounds, each beside its peer in one run. Run them from the root, on an idle machine."""
