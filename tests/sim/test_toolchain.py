"""Choosing and caching tools. Every simulation tests the real installation."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tidegate_hdl.errors import ToolError
from tidegate_sim import toolchain
from tidegate_sim.cache import cached


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TIDEGATE_CACHE", str(tmp_path / "cache"))


@pytest.mark.parametrize(
    ("banner", "installs"),
    [("5.006 2023", True), ("5.036 2025", False), ("6.002", False), ("", True)],
)
def test_a_tool_on_path_is_used_only_if_new_enough(tmp_path, monkeypatch, banner, installs):
    (tmp_path / "tool").write_text(f"#!/bin/sh\necho Tool {banner}")
    (tmp_path / "tool").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    installed = []
    monkeypatch.setattr(toolchain, "install", lambda packages, _: installed.extend(packages))
    assert toolchain.find("tool", "-V", (5, 36), ["tool==6"]).is_installed == installs
    assert installed == ["tool==6"] * installs


ABORTING_RATTLER = """
import atexit, os, pathlib

atexit.register(os.abort)

class VirtualPackage:
    detect = list

async def solve(channels, packages, virtual_packages):
    if packages != ("tool==6",):
        raise Exception("no such package")
    return []

async def install(records, prefix, show_progress):
    pathlib.Path(prefix, "installed").touch()
"""


def test_an_install_ends_before_its_threads_can_abort_the_interpreter(tmp_path, monkeypatch):
    (tmp_path / "rattler.py").write_text(ABORTING_RATTLER)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    toolchain.install(["tool==6"], tmp_path)
    assert (tmp_path / "installed").exists()
    with pytest.raises(ToolError, match="no such package"):
        toolchain.install(["tool==7"], tmp_path)


def test_an_interrupted_folder_is_filled_again_from_nothing():
    def interrupted(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached("tool", interrupted)
    folder = cached("tool", lambda folder: (folder / "whole").touch())
    assert [path.name for path in folder.glob("[!.]*")] == ["whole"]


def test_those_who_ask_at_once_wait_for_one_filling():
    def fill(folder):
        time.sleep(0.1)
        with (folder / "log").open("a") as log:
            log.write("filled")

    with ThreadPoolExecutor(4) as pool:
        logs = pool.map(lambda _: (cached("tool", fill) / "log").read_text(), range(4))
        assert list(logs) == ["filled"] * 4


@pytest.mark.parametrize("name", ["file/below", "two words"])
def test_an_unusable_cache_names_the_way_out(tmp_path, monkeypatch, name):
    (tmp_path / "file").touch()
    monkeypatch.setenv("TIDEGATE_CACHE", str(tmp_path / name))
    with pytest.raises(ToolError, match="TIDEGATE_CACHE"):
        cached("tool", print)
