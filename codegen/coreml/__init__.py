"""The backend for Apple's Neural Engine: integers as float16 digits, in Core ML models."""
