from tilewire.integrations.triton.driver import CPUDriver

__all__ = ["CPUDriver"]
