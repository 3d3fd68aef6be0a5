"""Assembles IR into bitcode that an older LLVM can read too: `assemble.py LLVM_AS IR OUTPUT`.

Each Triton has an LLVM of its own, which refuses a file with an attribute that it does not know.
"""

import re
import subprocess
import sys
from pathlib import Path

# These are new, or tie a function to one processor. A kernel's own pipeline infers them again.
UNWANTED = re.compile(
    r' (nocreateundeforpoison|memory\([^)]*target_mem[^)]*\)|"[\w-]+"(="[^"]*")?)(?= )'
)
# The assembler gives an intrinsic all its attributes back, so each is assembled under another name
# of the same length. Names are plain bytes in the result.
PREFIX, DISGUISE = "llvm.", "zq7j."


def portable(line: str) -> str:
    if line.startswith("attributes"):
        return UNWANTED.sub("", line)
    if line.startswith("!llvm."):
        return ""
    # The runtime fills these in before any launch. No pass may fold their zeros, but one may move a
    # load of them past a barrier, and so take a call's checks out of a loop.
    line = line.replace("addrspace(4) global", "addrspace(4) externally_initialized constant")
    # Only an intrinsic may have this, and it gets it back when it is read under its own name.
    line = line.replace(" immarg", "")
    return re.sub(r"@llvm\.(?=[\w.]+\()", f"@{DISGUISE}", line)


def main() -> None:
    assembler, source, output = sys.argv[1:]
    text = "\n".join(map(portable, Path(source).read_text().splitlines()))
    if "amdgcn-amd" in text:
        # A plain llvm-link then keeps only what is called. AMD's back end would compile the rest
        # too, and warn of each function that has shared memory and no kernel.
        text = re.sub("^define hidden", "define linkonce_odr hidden", text, flags=re.MULTILINE)
    bitcode = subprocess.run([assembler], input=text.encode(), stdout=subprocess.PIPE, check=True)
    Path(output).write_bytes(bitcode.stdout.replace(DISGUISE.encode(), PREFIX.encode()))


if __name__ == "__main__":
    main()
