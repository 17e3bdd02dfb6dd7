"""What `cmake --install` leaves works outside the checkout, and packages hold their licences.

With SAMEBITS_TEST_DEB, as in `make test-deb`, the files come from that Debian package instead.
"""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from locations import BUILD, ROOT

DEB = os.environ.get("SAMEBITS_TEST_DEB")
EXAMPLE = ROOT / "examples/generate.c"


def run(*command, cwd=None, **environment):
    environment = {**os.environ, **environment}
    return subprocess.run(
        command, cwd=cwd, env=environment, check=True, stdout=subprocess.PIPE
    ).stdout.decode()


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    if DEB:
        run("dpkg-deb", "-x", DEB, folder)
    else:
        run("cmake", "--install", BUILD, "--prefix", folder / "usr")
    return (folder / "usr").rename(folder / "moved")  # so that no file can rely on its own path


@pytest.fixture(scope="module")
def digest(prefix, tiny):
    """What the installed command gives for the example's request."""
    options = ["--raw", "--json", "--max-tokens=64", "--temperature=0.8", "--seed=7"]
    answer = run(prefix / "bin/samebits", "run", "-m", tiny, *options, "Once", cwd=prefix)
    return json.loads(answer)["choices"][0]["digest"]


def symbols(library, *flags):
    return set(
        re.findall(r"^\w+ [A-Za-z] (\S+)$", run("nm", "--defined-only", *flags, library), re.M)
    )


def test_the_libraries_define_the_public_functions_and_no_name_outside_their_prefix(prefix):
    headers = "".join(path.read_text() for path in prefix.glob("include/samebits/*.h"))
    declared = set(re.findall(r"^SB_API [\w *]*?(\w+)\(", headers, re.MULTILINE))
    assert symbols(next(prefix.rglob("libsamebits.so")), "--dynamic") == declared
    static = symbols(next(prefix.rglob("libsamebits.a")), "--extern-only")
    assert static > declared and all(name.startswith("sb_") for name in static)


@pytest.mark.parametrize("static", [False, True])
def test_the_example_builds_with_pkg_config(prefix, tiny, digest, tmp_path, static):
    folder = next(prefix.rglob("pkgconfig"))
    query = ["pkg-config", "--cflags", "--libs", *["--static"] * static, "samebits"]
    flags = run(*query, PKG_CONFIG_PATH=folder)
    if static:
        flags = flags.replace("-lsamebits", "-l:libsamebits.a")
    program = tmp_path / "generate"
    run(os.environ.get("CC", "cc"), EXAMPLE, *flags.split(), "-o", program, cwd=tmp_path)
    library_path = "" if static else folder.parent
    answer = run(program, tiny, "Once", cwd=tmp_path, LD_LIBRARY_PATH=library_path)
    assert answer.split()[-1] == digest


def test_the_example_builds_with_cmake(prefix, tiny, digest, tmp_path):
    shutil.copy(EXAMPLE, tmp_path)
    (tmp_path / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.18)
        project(consumer C)
        find_package(samebits QUIET COMPONENTS no_such_part)
        if(samebits_FOUND)
          message(FATAL_ERROR "a missing component went unnoticed")
        endif()
        find_package(samebits 0.1 REQUIRED COMPONENTS shared static)
        foreach(kind shared static)
          add_executable(${kind} generate.c)
          target_link_libraries(${kind} PRIVATE samebits::${kind})
        endforeach()
    """)
    run("cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=tmp_path)
    run("cmake", "--build", "build", cwd=tmp_path)
    for kind in ["shared", "static"]:
        program = tmp_path / "build" / kind
        assert run(program, tiny, "Once", cwd=tmp_path).split()[-1] == digest
        assert (f"=> {prefix}/" in run("ldd", program)) == (kind == "shared")


def test_the_man_page_and_the_completions_are_installed_as_the_command_prints_them(prefix):
    zsh_folder = "vendor-completions" if DEB else "site-functions"
    for path, arguments in {
        "man/man1/samebits.1" + (".gz" if DEB else ""): "manual",
        "bash-completion/completions/samebits": "completion bash",
        f"zsh/{zsh_folder}/_samebits": "completion zsh",
        "fish/vendor_completions.d/samebits.fish": "completion fish",
    }.items():
        installed = run("gzip", "-dcf", prefix / "share" / path)
        assert installed == run(prefix / "bin/samebits", *arguments.split())


def test_the_copyright_file_has_our_licence_and_the_notices_of_unicode_and_xxhash(prefix):
    notices = (prefix / "share/doc/samebits/copyright").read_text()
    assert (ROOT / "LICENSE").read_text() in notices
    assert (ROOT / "NOTICE").read_text() in notices
    assert "xxHash" in notices and "POSSIBILITY OF SUCH DAMAGE" in notices


@pytest.mark.skipif(not DEB, reason="`make test-deb` runs it")
def test_the_debian_package_depends_on_each_library_that_it_loads(prefix):
    depends = set(re.findall(r"(?:^|, )([^\s,]+)", run("dpkg-deb", "--field", DEB, "Depends")))
    needed = re.findall(r"NEEDED.*\[(.*)\]", run("readelf", "--dynamic", prefix / "bin/samebits"))
    assert needed
    for library in needed:
        owners = re.findall(r"^[^:]+", run("dpkg-query", "--search", f"*/{library}"), re.M)
        assert depends & set(owners), library


@pytest.mark.skipif(not shutil.which("dpkg-query"), reason="licences come from Debian's packages")
def test_a_wheel_gets_the_licence_of_each_bundled_library(tmp_path):
    jansson = re.search(r"libjansson\S* => (\S+)", run("ldd", BUILD / "samebits"))[1]
    bundled, metadata = tmp_path / "samebits.libs", tmp_path / "samebits-1.dist-info"
    bundled.mkdir()
    metadata.mkdir()
    (bundled / Path(jansson).resolve().name.replace(".", "-0123abcd.", 1)).touch()
    run(ROOT / "scripts/copy-licences", tmp_path)
    notices = {path.parent.name: path.read_text() for path in metadata.rglob("copyright")}
    assert notices.keys() == {"libjansson4", "libxxhash-dev"}
    assert "Permission is hereby granted" in notices["libjansson4"]

    (bundled / "libstranger-0123abcd.so.1").touch()
    with pytest.raises(subprocess.CalledProcessError):
        run(ROOT / "scripts/copy-licences", tmp_path)
