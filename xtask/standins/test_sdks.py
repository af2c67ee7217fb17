"""Each vendor's own SDK goes through a whole lifecycle against its stand-in, with faults on the way."""

import base64
import json
import os
import subprocess
import sys
import unittest
import urllib.request
from pathlib import Path
from unittest import mock

BINARY = bytes(range(256)) * 1024


class Lifecycle(unittest.TestCase):
    def start(self, service, url_variable):
        command = [sys.executable, "-m", __package__, service]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        stand_in = self.enterContext(subprocess.Popen(command, cwd=Path(__file__).parent.parent, **pipes))
        self.addCleanup(stand_in.stdin.close)
        variables = json.loads(stand_in.stdout.readline())
        self.assertTrue(variables[url_variable].startswith("http://127.0.0.1:"))
        # The SDKs are imported only after this, and see no setting of the user's.
        self.enterContext(mock.patch.dict(os.environ, variables, clear=True))

    def control(self, action, **body):
        url = f"{os.environ['TOOLYARD_STANDIN_CONTROL']}/{action}"
        with urllib.request.urlopen(url, json.dumps(body).encode()) as reply:
            return json.load(reply)

    def test_daytona(self):
        self.start("daytona", "DAYTONA_V2_API_URL")
        import daytona

        client = self.enterContext(daytona.Daytona()).v2
        image = client.images.pull("debian:bookworm", name="base")
        self.assertEqual(client.images.get("base").id, image.id)
        self.control("fault", call="create", status=429)
        policy = {"timeout_seconds": 600, "on_timeout": "stop", "idle_expiry_seconds": 600, "on_idle_timeout": "stop"}
        sandbox = client.create("base", labels={"owner": "test"}, persistent=True, lifecycle_policy=policy)
        self.assertEqual(self.control("state")["calls"].count("create"), 2)

        process = sandbox.process.start(argv=["bash", "-c", "tee kept; echo done >&2; exit 3"], stdin="open")
        process.write_stdin(BINARY)
        self.control("expire")
        process.close_stdin()
        frames = [event.frame for event in process.stream_logs(encoding="base64") if event.type == "log"]
        output = {
            name: b"".join(base64.b64decode(frame.data) for frame in frames if frame.channel == name)
            for name in ("stdout", "stderr")
        }
        self.assertEqual((output, process.wait().exit_code), ({"stdout": BINARY, "stderr": b"done\n"}, 3))
        sleeper = sandbox.process.start("sleep 60")
        sleeper.kill(escalate_after=1)
        self.assertEqual(sleeper.wait().signal, "TERM")

        self.assertEqual(sandbox.update_lifecycle_policy(timeout_seconds=900).timeout_seconds, 900)
        sandbox.stop()
        with self.assertRaises(daytona.DaytonaError) as refusal:
            sandbox.exec("true")
        self.assertEqual(refusal.exception.code, "SANDBOX_NOT_RUNNING")
        sandbox = client.get(sandbox.id)
        sandbox.start()
        self.assertEqual(sandbox.exec("wc -c < kept").stdout, f"{len(BINARY)}\n")

        others = [client.create("base", labels={"owner": "test"}) for _ in range(2)]
        self.assertEqual(others[0].exec("test -e kept").exit_code, 1)
        found = list(client.search_iter(labels={"owner": "test"}))
        self.assertEqual([item.id for item in found], [item.id for item in [sandbox, *others]])
        for item in found:
            item.delete()
        self.assertEqual(list(client.iter()), [])
        self.assertEqual([item.id for item in client.images.iter()], [image.id])
        client.images.delete(image.id)
        self.assertEqual(list(client.images.iter()), [])

    def test_modal(self):
        self.start("modal", "MODAL_SERVER_URL")
        import modal

        app = modal.App.lookup("test", create_if_missing=True)
        self.control("fault", call="SandboxCreateV2", lost=True)
        image = modal.Image.from_registry("debian:bookworm")
        sandbox = modal.Sandbox.create("sleep", "600", app=app, image=image, tags={"owner": "test"}, idle_timeout=60)
        self.assertEqual([item.object_id for item in modal.Sandbox.list(app_id=app.app_id)], [sandbox.object_id])

        process = sandbox.exec("bash", "-c", "tee /root/kept; echo done >&2; exit 3", text=False)
        self.control("expire")
        self.control("fault", call="TaskExecStdinWrite", lost=True)
        self.control("fault", call="TaskExecStdioRead", lost=True)
        process.stdin.write(BINARY)
        process.stdin.drain()
        process.stdin.write_eof()
        process.stdin.drain()
        self.assertEqual((process.stdout.read(), process.stderr.read(), process.wait()), (BINARY, b"done\n", 3))

        snapshot = sandbox.snapshot_filesystem(ttl=None).object_id
        sandbox.terminate()
        self.assertEqual(modal.Sandbox.from_id(sandbox.object_id).poll(), 137)
        restored = modal.Sandbox.create(app=app, image=modal.Image.from_id(snapshot), idle_timeout=60)
        self.assertEqual(restored.exec("cat", "/root/kept", text=False).stdout.read(), BINARY)
        self.control("advance", seconds=61)
        self.assertIsNotNone(restored.poll())
        self.control("expire", saved=True)
        with self.assertRaises(modal.exception.NotFoundError):
            modal.Sandbox.create(app=app, image=modal.Image.from_id(snapshot))
