import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

SCRIPT = Path(__file__).parents[2] / "notebooks" / "examples" / "train_ddp.py"
LOOPBACK = {"linux": "lo", "darwin": "lo0"}.get(sys.platform)
pytestmark = pytest.mark.slow


def python(*arguments, **variables):
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=os.environ | {"OMP_NUM_THREADS": "1"} | variables,
        capture_output=True,
        encoding="utf-8",
        timeout=300,
    )


@pytest.mark.may_skip_on("win32")
@pytest.mark.skipif(LOOPBACK is None, reason="the name of the loopback interface is not known")
def test_two_ranks_learn_from_different_rows_and_end_equal(tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2"]
    address = ["--master-addr=127.0.0.1", f"--master-port={port}"]
    result = python(*torchrun, *address, SCRIPT, "--save", tmp_path, GLOO_SOCKET_IFNAME=LOOPBACK)
    assert result.returncode == 0, result.stderr

    losses = [
        [float(loss) for loss in re.findall(rf"rank {rank}, epoch \d+: loss (\S+)", result.stdout)]
        for rank in (0, 1)
    ]
    assert losses[0] != losses[1]
    assert all(len(run) == 4 and run[-1] < run[0] / 4 for run in losses)
    first, second = (load_file(tmp_path / f"rank{rank}.safetensors") for rank in (0, 1))
    torch.testing.assert_close(first, second, rtol=0, atol=0)


def test_without_torchrun_it_says_how_to_start():
    result = python(SCRIPT)
    assert result.returncode == 2 and "start it with: torchrun" in result.stderr
