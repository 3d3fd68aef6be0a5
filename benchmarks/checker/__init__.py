"""What `tilewire run --check` costs."""
