"""Turning rows into training batches of NumPy arrays. Nothing here needs PyTorch."""
