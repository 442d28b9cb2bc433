"""The header and the libraries, as things that other people's builds depend on."""

import re

import pytest
from programs import CARGO_OUT, CC, CXX, INCLUDE, LIB, LINK, STRICT, build, linux_only, run
from support import ROOT

HEADER = (INCLUDE / "ferrule.h").read_text(encoding="utf-8")
SYMBOLS = (ROOT / "ffi/symbols.txt").read_text(encoding="utf-8").split()
DECLARATIONS = re.findall(r"^(?!typedef|static)(\w[\w ]*?[ *])(ferrule_\w+)\(([^)]*)\);", HEADER, re.MULTILINE)
SMALLEST = """
#include <ferrule.h>
int other(int);
int main(void) { return ferrule_json_check(FERRULE_JSON([1]), NULL, NULL) + other(1); }
"""


def defined(*arguments):
    lines = run("nm", "--defined-only", *arguments).stdout.splitlines()
    return sorted(line.split()[2] for line in lines if len(line.split()) == 3)


def test_the_committed_header_is_what_cbindgen_writes():
    assert run(CARGO_OUT / "ferrule-header").stdout == HEADER, "run `make c-header`"


def test_the_header_declares_the_listed_symbols():
    assert sorted(name for _, name, _ in DECLARATIONS) == SYMBOLS


@linux_only
def test_both_libraries_export_the_listed_symbols_and_no_others():
    assert defined("--dynamic", LIB / "libferrule.so") == SYMBOLS
    assert defined("--extern-only", LIB / "libferrule.a") == SYMBOLS


@linux_only
def test_the_shared_library_has_a_soname_and_needs_only_the_c_runtime():
    dynamic = run("readelf", "--dynamic", LIB / "libferrule.so").stdout
    assert "[libferrule.so.0]" in dynamic
    needed = re.findall(r"NEEDED.*\[(.+?)\.so", dynamic)
    assert needed and all(re.fullmatch(r"lib(c|m|dl|pthread|rt|gcc_s)|ld-.*", name) for name in needed), needed


@pytest.mark.parametrize(
    ("compiler", "language", "header"), [(CC, "c", "ferrule.h"), (CXX, "c++", "ferrule.hpp")], ids=["c99", "c++17"]
)
def test_a_header_compiles_alone_with_warnings_as_errors(compiler, language, header):
    flags = [*STRICT, "-Wshadow", "-Wconversion", "-fsyntax-only", "-x", language, "-"]
    run(*compiler, *flags, input=f"#include <{header}>\n#include <{header}>\n")


def test_every_function_survives_null_for_every_argument(tmp_path):
    lines = []
    for result, name, parameters in DECLARATIONS:
        kinds = [] if parameters == "void" else [parameter.strip() for parameter in parameters.split(",")]
        arguments = ", ".join(
            "FERRULE_NONE" if kind.startswith("ferrule_str") and "*" not in kind else "0" for kind in kinds
        )
        call = f"{name}({arguments})"
        refused = f'if ({call} != FERRULE_INVALID) return puts("{name}"), 1;'
        lines.append(refused if result == "ferrule_status " and name != "ferrule_error_status" else f"{call};")
    source = "#include <stdio.h>\n#include <ferrule.h>\nint main(void) {\n" + "\n".join(lines) + "\n}\n"
    run(build(tmp_path, source, *LINK))


@linux_only
def test_the_static_library_links_beside_another_rust_library(tmp_path):
    other = (
        '#[no_mangle] pub extern "C" fn other(n: i32) -> i32 { std::panic::catch_unwind(|| 1 / (n - 1)).unwrap_or(0) }'
    )
    run("rustc", "--crate-type=staticlib", "--edition=2021", "-o", tmp_path / "libother.a", "-", input=other)
    run(build(tmp_path, SMALLEST, LIB / "libferrule.a", tmp_path / "libother.a", "-lpthread", "-ldl", "-lm"))


@linux_only
def test_a_plugin_can_be_unloaded_while_the_librarys_threads_are_alive(tmp_path):
    plugin = """
    #include "check.h"
    void work(void) {
        struct probe handler = {0}, done = {0};
        ferrule_lane *lane = ferrule_lane_new_pool(2);
        ferrule_server *server = server_with(lane, keep_call, &handler);
        ferrule_client *client = client_of(lane, server);
        start_tool(client, &done);
        EVENTUALLY(LOAD(handler.kept));
        MUST(ferrule_lane_close(lane, -1, &error));
        CHECK(handler.destroyed == 1 && done.destroyed == 1);
        ferrule_call_reply_text(handler.kept, S("This must reach no callback."));
    }
    """
    flags = ["-D_XOPEN_SOURCE=700", "-Wno-unused-parameter", f"-I{ROOT}/tests/c", "-shared", "-fPIC"]
    library = build(tmp_path, plugin, *flags, *LINK).rename(tmp_path / "plugin.so")
    host = """
    #include <dlfcn.h>
    #include <poll.h>
    int main(int argc, char **argv) {
        for (int round = 0; round < 5; round++) {
            void *plugin = dlopen(argv[argc - 1], RTLD_NOW), (*work)(void);
            *(void **)&work = dlsym(plugin, "work");
            work();
            if (dlclose(plugin) != 0 || dlopen(argv[argc - 1], RTLD_NOW | RTLD_NOLOAD)) return 1;
            poll(0, 0, 20);
        }
    }
    """
    run(build(tmp_path, host, "-ldl"), library)
