"""The constants of `libshmem_device`.

Two libraries share its functions. A constant that is passed as an argument or kept in memory is
only a number, so no number may mean one thing in ACLSHMEM and another in NVSHMEM.
"""

import enum

from tilewire.device_library import device_constants

ACLSHMEMSignalOp = enum.IntEnum("ACLSHMEMSignalOp", device_constants("TILEWIRE_SIGNAL_"))  # type: ignore[misc]
ACLSHMEMCmpOp = enum.IntEnum("ACLSHMEMCmpOp", device_constants("TILEWIRE_CMP_"))  # type: ignore[misc]
ACLSHMEMAtomicOp = enum.Enum("ACLSHMEMAtomicOp", "NONE ADD AND OR XOR INC SET SWAP")
NVSHMEMSignalOp = enum.IntEnum("NVSHMEMSignalOp", device_constants("NVSHMEM_SIGNAL_"))  # type: ignore[misc]

# NVSHMEM's LE and GE have each other's numbers in ACLSHMEM, so here they have this bit too.
NVSHMEM_BIT = 0x100
_NVSHMEM_COMPARISONS = {
    name: code if code == ACLSHMEMCmpOp[name] else code | NVSHMEM_BIT
    for name, code in device_constants("NVSHMEM_CMP_").items()
}
NVSHMEMCmpOp = enum.IntEnum("NVSHMEMCmpOp", _NVSHMEM_COMPARISONS)  # type: ignore[misc]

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
