import os
import platform
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the setting is glibc's")

PROGRAM = """
import os, sys
from vps_jax import process
print("start", flush=True)
{before}
process.restart_with_huge_pages()
print(os.environ["GLIBC_TUNABLES"], sys.argv[1:], input())
"""


@pytest.mark.parametrize(
    ("given", "before", "starts", "final"),
    [
        ("", "", 2, "glibc.malloc.hugetlb=1"),
        ("glibc.malloc.arena_max=2", "", 2, "glibc.malloc.arena_max=2:glibc.malloc.hugetlb=1"),
        ("glibc.malloc.hugetlb=0", "", 1, "glibc.malloc.hugetlb=0"),
        ("", "sys.orig_argv = ['python', '-m', 'ipykernel']", 1, ""),
    ],
)
def test_a_restart_happens_once_and_keeps_the_command(given, before, starts, final):
    command = [sys.executable, "-c", PROGRAM.format(before=before), "a b", "--é"]
    environment = os.environ | {"GLIBC_TUNABLES": given}
    printed = subprocess.check_output(command, env=environment, input="typed", text=True)
    assert printed == "start\n" * starts + f"{final} ['a b', '--é'] typed\n"
