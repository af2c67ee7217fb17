"""Inspect's own checks of a sandbox. Some create accounts, so they run only in a container."""

import asyncio
import os

import pytest
from inspect_ai.util._sandbox.self_check import *  # noqa: F403
from support import container_backend

from toolyard_sdk.inspect_ai import ToolyardConfig, ToolyardSandbox

# Apptainer runs everything as the user who started it. docs/python.md lists these too.
NEED_ANOTHER_USER = {"test_exec_as_user", "test_read_file_as_user", "test_write_file_as_user"}
NEED_A_USER_OTHER_THAN_ROOT = {
    "test_read_file_not_allowed",
    "test_write_binary_file_without_permissions",
    "test_write_text_file_without_permissions",
}


def is_apptainer():
    return container_backend() in ("apptainer", "singularity")


@pytest.fixture(scope="module")
def shared_sandbox():
    config = ToolyardConfig(backend=container_backend(), user=None if is_apptainer() else "nobody")
    sandboxes = asyncio.run(ToolyardSandbox.sample_init("checks", config, {}))
    yield sandboxes["default"]
    asyncio.run(ToolyardSandbox.sample_cleanup("checks", config, sandboxes, interrupted=False))
    asyncio.run(ToolyardSandbox.task_cleanup("checks", config, cleanup=True))


@pytest.fixture
def sandbox_env(request, shared_sandbox):
    check = request.node.originalname
    if is_apptainer() and check in NEED_ANOTHER_USER:
        request.applymarker(pytest.mark.xfail(reason="Apptainer has one user", strict=True))
    if is_apptainer() and check in NEED_A_USER_OTHER_THAN_ROOT and os.geteuid() == 0:
        request.applymarker(pytest.mark.xfail(reason="Apptainer's user is root, who ignores modes", strict=True))
    return shared_sandbox
