"""Grid arithmetic. Triton's own functions for it cost microseconds a call outside a kernel."""


def cdiv(total: int, block: int) -> int:
    return -(-total // block)


def block_for(length: int) -> int:
    """The least block that covers `length`."""
    return 1 << (length - 1).bit_length()
