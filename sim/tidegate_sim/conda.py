"""``python -m tidegate_sim.conda PREFIX PACKAGE...`` installs packages from conda-forge.

Progress goes to standard error, and the cause of a failure to standard output.
"""

import asyncio
import os
import sys

import rattler


async def install(prefix: str, *packages: str) -> None:
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], packages, virtual_packages=machine)
    megabytes = sum(record.size or 0 for record in records) / 1e6
    print(f"Fetching {len(records)} packages, {megabytes:.0f} MB", file=sys.stderr)
    await rattler.install(records, prefix, show_progress=True)


def main(*arguments: str) -> int:
    try:
        asyncio.run(install(*arguments))
    except (Exception, KeyboardInterrupt) as error:  # rattler's exceptions have no common base
        print(error)
        return 1
    return 0


if __name__ == "__main__":
    status = main(*sys.argv[1:])
    # rattler's threads outlive its work, and can abort the interpreter as it shuts down.
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)
