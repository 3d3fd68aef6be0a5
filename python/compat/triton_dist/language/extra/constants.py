"""The constants of `libshmem_device`.

Two libraries share its functions and number their comparisons differently, so a selector's class
says whose it is.
"""

import enum

from tilewire.device_library import device_constants

ACLSHMEMSignalOp = enum.IntEnum("ACLSHMEMSignalOp", device_constants("TILEWIRE_SIGNAL_"))  # type: ignore[misc]
ACLSHMEMCmpOp = enum.IntEnum("ACLSHMEMCmpOp", device_constants("TILEWIRE_CMP_"))  # type: ignore[misc]
ACLSHMEMAtomicOp = enum.Enum("ACLSHMEMAtomicOp", "NONE ADD AND OR XOR INC SET SWAP")
NVSHMEMSignalOp = enum.IntEnum("NVSHMEMSignalOp", device_constants("NVSHMEM_SIGNAL_"))  # type: ignore[misc]
NVSHMEMCmpOp = enum.IntEnum("NVSHMEMCmpOp", device_constants("NVSHMEM_CMP_"))  # type: ignore[misc]

PREFIXES = {
    ACLSHMEMSignalOp: "ACLSHMEM_SIGNAL_",
    ACLSHMEMCmpOp: "ACLSHMEM_CMP_",
    ACLSHMEMAtomicOp: "ACLSHMEM_AMO_",
    NVSHMEMSignalOp: "NVSHMEM_SIGNAL_",
    NVSHMEMCmpOp: "NVSHMEM_CMP_",
}

_GROUPS = {
    **{prefix: kind.__members__ for kind, prefix in PREFIXES.items()},
    "ACLSHMEM_TEAM_": device_constants("TILEWIRE_TEAM_"),
    "NVSHMEM_TEAM_": device_constants("NVSHMEM_TEAM_"),
    "NVSHMEMX_TEAM_": device_constants("NVSHMEMX_TEAM_"),
    "NVSHMEMI_AMO_": device_constants("MORI_AMO_"),
    "NVSHMEMI_AMO_SIGNAL_": NVSHMEMSignalOp.__members__,
    "MORI_SIGNAL_": NVSHMEMSignalOp.__members__,
    "MORI_CMP_": NVSHMEMCmpOp.__members__,
}

CONSTANTS = {
    prefix + name: value for prefix, group in _GROUPS.items() for name, value in group.items()
}
globals().update(CONSTANTS)
