"""Serves one stand-in until stdin closes. The first line of output is the variables that reach it, as JSON."""

import argparse
import asyncio
import json
import signal
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from .service import Service

MODULES = {"daytona": "daytona_api", "modal": "modal_api", "modal-managed": "gateway"}


async def serve(name: str, folder: Path) -> None:
    service: Service = import_module(f"{__package__}.{MODULES[name]}").StandIn(folder)
    done = asyncio.Event()
    loop = asyncio.get_running_loop()
    loop.add_reader(sys.stdin, done.set)
    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, done.set)
    print(json.dumps(await service.listen()), flush=True)
    await done.wait()
    loop.remove_reader(sys.stdin)
    await service.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("service", choices=MODULES)
    chosen = parser.parse_args().service
    with tempfile.TemporaryDirectory(prefix="toolyard-standin-", ignore_cleanup_errors=True) as scratch:
        asyncio.run(serve(chosen, Path(scratch)))
