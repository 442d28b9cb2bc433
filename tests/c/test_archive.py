"""The archive of `make dist`, unpacked outside the checkout and used with no Rust on the PATH."""

import os
import shlex
import shutil
from pathlib import Path

import pytest
from programs import CC, PROFILE, run
from support import ROOT, program

WITHOUT_RUST = os.pathsep.join(folder for folder in os.get_exec_path() if not (Path(folder) / "cargo").exists())
CMAKE_LISTS = """
cmake_minimum_required(VERSION 3.16)
project(user C)
find_package(ferrule 0.1 REQUIRED)
add_executable(files files.c)
add_executable(call-tool call-tool.c)
target_link_libraries(files ferrule::static)
target_link_libraries(call-tool ferrule::ferrule)
"""

pytestmark = pytest.mark.xdist_group("archive")


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive")
    run("make", "-C", ROOT, "dist-c", f"PROFILE={PROFILE}", f"C_DIST={folder}")
    run("tar", "-xf", *folder.glob("ferrule-*.tar.gz"), cwd=folder)
    (unpacked,) = (path for path in folder.iterdir() if path.is_dir())
    return unpacked


@pytest.fixture
def project(tmp_path):
    for name in ("files.c", "call-tool.c"):
        shutil.copy(ROOT / "examples/c" / name, tmp_path)
    (tmp_path / "note.txt").write_text("installed")
    return tmp_path


def user(folder, *command, **env):
    return run(*command, cwd=folder, env={"PATH": WITHOUT_RUST, **env}).stdout


def test_pkg_config_builds_a_server_that_the_command_calls(prefix, project):
    pkg_config = program("pkg-config", "install the package pkg-config")
    flags = user(project, pkg_config, "--cflags", "--libs", "ferrule", PKG_CONFIG_PATH=str(prefix / "lib/pkgconfig"))
    user(project, *CC, "files.c", "-o", "files", *shlex.split(flags), f"-Wl,-rpath,{prefix}/lib")
    assert "installed" in user(
        project, prefix / "bin/ferrule", "call", "read_file", '{"path":"note.txt"}', "--", "./files", "."
    )
    user(
        project, "c++", "-std=c++17", "-E", "-o", os.devnull, f"-I{prefix}/include", ROOT / "examples/c/code-review.cpp"
    )


def test_cmake_builds_a_static_server_and_a_shared_client(prefix, project):
    cmake = program("cmake", "install the package cmake")
    (project / "CMakeLists.txt").write_text(CMAKE_LISTS)
    user(project, cmake, "-B", "out", f"-DCMAKE_PREFIX_PATH={prefix}")
    user(project, cmake, "--build", "out")
    assert user(project, "out/call-tool", "read_file", '{"path":"note.txt"}', "out/files", ".") == "installed\n"
