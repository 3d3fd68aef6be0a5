"""What Tilewire needs from inside JAX."""
