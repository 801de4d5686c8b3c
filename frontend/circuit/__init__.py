"""Building circuits, and simulating them."""
