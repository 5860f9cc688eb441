"""Reading a user's own files: Python functions, CSV tables and NumPy archives."""
