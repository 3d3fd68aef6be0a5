"""`python -m benchmarks.gpu [latency] [bandwidth] [code_size]`. Only the last runs with no GPU."""

import argparse
import importlib

PARTS = ("latency", "bandwidth", "code_size")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}")
    parts = parser.parse_args().parts or PARTS
    if unknown := set(parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    if set(parts) != {"code_size"}:
        import torch

        if not torch.cuda.device_count():
            parser.error("there is no NVIDIA GPU here, so only code_size can run")
    for part in parts:
        importlib.import_module(f"benchmarks.gpu.{part}").report()
        print()


if __name__ == "__main__":
    main()
