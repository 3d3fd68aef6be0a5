from tilewire.integrations.triton.compiler import CPUBackend

__all__ = ["CPUBackend"]
