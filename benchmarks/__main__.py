"""Print the benchmarks as Markdown tables. docs/performance.md explains each part."""

import argparse
import os
import platform
from functools import partial

import torch

import tfm_helpers as tfm

from . import accuracy, decoder, further, grading, inference, notebooks, scaling, step

PARTS = {
    "step": step.run,
    "plain": accuracy.plain,
    "large": accuracy.large,
    "defaults": accuracy.defaults,
    "few_rows": accuracy.few_rows,
    "scaling": scaling.run,
    "inference": inference.run,
    "decoder": decoder.run,
    "notebooks": notebooks.budgets,
    "experiments": notebooks.full_size,
    "grading": grading.run,
}


def main() -> None:
    parser = argparse.ArgumentParser("python run.py bench", description=__doc__)
    names = ", ".join([*PARTS, *further.CHAPTERS, "fine_tuning"])
    parser.add_argument("parts", nargs="*", help=f"any of {names}; all if none")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2], help="chapters 13-16")
    parser.add_argument("--full", action="store_true", help="chapters 13-16 at their GPU size")
    parser.add_argument("--device", help="cpu or cuda; CUDA where present if not given")
    parser.add_argument("--threads", type=int, default=2, help="CPU threads (default: 2)")
    arguments = parser.parse_args()
    parts = PARTS | {
        name: partial(further.run, chapter, arguments.seeds, arguments.full)
        for name, chapter in further.CHAPTERS.items()
    }
    parts["fine_tuning"] = partial(further.fine_tuning, arguments.seeds, arguments.full)
    if unknown := [name for name in arguments.parts if name not in parts]:
        parser.error(f"there is no part {unknown[0]!r}; choose from {names}")
    if arguments.threads < 1:
        parser.error("--threads must be at least 1")
    try:
        device = tfm.pick_device(arguments.device)
    except ValueError as error:
        parser.error(str(error))
    torch.set_num_threads(arguments.threads)
    os.environ.update(OMP_NUM_THREADS=str(arguments.threads), TFM_DEVICE=str(device))

    cpu = f"{platform.machine()} ({torch.backends.cpu.get_cpu_capability()})"
    gpu = f", {torch.cuda.get_device_name(device)}" if device.type == "cuda" else ""
    print(f"torch {torch.__version__}, {arguments.threads} threads of {cpu}{gpu}")
    failed = False
    for name in arguments.parts or parts:
        print(f"\n## {name}\n", flush=True)
        try:
            print("\n".join(parts[name](device)), flush=True)
        except FileNotFoundError as error:  # a data set that cannot be had
            print(f"Not measured. {error}")
            failed = True
    raise SystemExit(failed)


if __name__ == "__main__":
    main()
