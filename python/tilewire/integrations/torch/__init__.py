"""What Tilewire needs from inside PyTorch."""
