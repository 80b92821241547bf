"""The folders around the library depend one way, and only src/os calls the operating system."""

import re

import pytest

from helpers import ROOT

INCLUDE = re.compile(r'^#include "([^"]+)"', re.MULTILINE)

# What each may include, besides its own files and the public headers.
MAY_INCLUDE = {
    "bindings": {"base", "os"},
    "compat": {"base", "os"},
    "cli": {"base", "os", "compat"},
}

SYSTEM_HEADERS = (
    r"(sys|linux|asm|android)/[\w/-]+\.h",
    r"(dirent|dlfcn|elf|fcntl|fnmatch|iconv|link|malloc|poll|pthread|pwd|sched)\.h",
    r"(semaphore|signal|spawn|strings|termios|unistd)\.h",
    "csignal",
)
SYSTEM_USE = re.compile(
    rf'^#include <({"|".join(SYSTEM_HEADERS)})>|"/(proc|sys)/|\b(secure_)?getenv\(', re.MULTILINE
)
# A plug-in is built apart from the library, so its driver's quirks stay with it.
CALL_THE_SYSTEM = ("src/os", "backends/gles/gl_thread.cpp", "backends/opencl/device.cpp")


def sources(folder):
    paths = sorted((ROOT / folder).rglob("*.[ch]pp"))
    assert paths
    return paths


@pytest.mark.parametrize("folder", MAY_INCLUDE)
def test_a_folder_around_the_library_includes_only_those_below_it(folder):
    for path in sources(folder):
        for name in INCLUDE.findall(path.read_text()):
            is_own = (path.parent / name).exists() or (ROOT / folder / name).exists()
            assert ".." not in name, path
            assert is_own or name.split("/")[0] in {folder, *MAY_INCLUDE[folder]}, (path, name)


@pytest.mark.parametrize("folder", ["include", "src", "backends", *MAY_INCLUDE])
def test_only_the_os_folder_calls_the_operating_system(folder):
    for path in sources(folder):
        if not any(path.is_relative_to(ROOT / own) for own in CALL_THE_SYSTEM):
            assert not SYSTEM_USE.search(path.read_text()), path
