"""The array functions: the array API standard, and NumPy's names."""
