"""xDSL passes. Semantic ones fix the bits, and exact ones must keep them."""
