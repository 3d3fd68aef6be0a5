"""Random kernels, checked against NumPy. For a long run: `cd tests && python -m fuzz --help`."""
