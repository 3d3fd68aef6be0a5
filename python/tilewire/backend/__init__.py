"""The entry point through which Triton finds the `cpu` back end."""
