"""Builds kernmill's libraries static and small, against the sysroot of a given compiler.

The sources are the system's own, so they are the versions that the tests ran with, and carry the
distribution's security fixes.
"""

import hashlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from debian_sources import Sources

CMAKE = """cmake -S . -B out -G Ninja -DCMAKE_INSTALL_PREFIX="$PREFIX" -DCMAKE_INSTALL_LIBDIR=lib \
  -DCMAKE_FIND_ROOT_PATH="$PREFIX" -DCMAKE_FIND_ROOT_PATH_MODE_LIBRARY=ONLY \
  -DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY -DCMAKE_FIND_ROOT_PATH_MODE_PACKAGE=ONLY \
  -DBUILD_SHARED_LIBS=OFF"""

# Shell commands by source package, in the order of their needs.
RECIPES = {
    "zlib": './configure --static --prefix="$PREFIX" && make install',
    "lz4": """$CC $CFLAGS -O3 -c lib/lz4.c && $AR rcs "$PREFIX/lib/liblz4.a" lz4.o
        cp lib/lz4.h "$PREFIX/include" """,
    "libzstd": """make -C lib install-static install-includes PREFIX="$PREFIX" \
        ZSTD_LEGACY_SUPPORT=0 ZSTD_LIB_DICTBUILDER=0""",
    "libdeflate": """$CC $CFLAGS -I. -c lib/*.c lib/*/*.c && $AR rcs "$PREFIX/lib/libdeflate.a" *.o
        cp libdeflate.h "$PREFIX/include" """,
    "libisal": """make -f Makefile.unx lib units="crc igzip" CC="$CC $CFLAGS" AR="$AR"
        cp bin/isa-l.a "$PREFIX/lib/libisal.a" && cp -rT include "$PREFIX/include/isa-l" """,
    "fmtlib": """$CXX $CFLAGS -Iinclude -c src/format.cc && $AR rcs "$PREFIX/lib/libfmt.a" format.o
        cp -r include/fmt "$PREFIX/include" """,
    # It reads no openssl.cnf, since each distribution's names options of its own OpenSSL.
    "openssl": """./Configure --prefix=/usr --libdir=lib --openssldir=/etc/ssl no-autoload-config \
          no-shared no-module no-dso no-engine no-legacy no-tests no-ui-console no-comp no-dtls \
          no-cmp no-cms no-ct no-ts no-srp no-psk no-aria no-bf no-camellia no-cast no-ec2m \
          no-idea no-md4 no-mdc2 no-rc2 no-rc4 no-rmd160 no-seed no-sm2 no-sm3 no-sm4 no-whirlpool
        make build_libs
        cp libcrypto.a libssl.a "$PREFIX/lib" && cp -r include/openssl "$PREFIX/include" """,
    "nghttp2": CMAKE
    + """ -DENABLE_LIB_ONLY=ON -DENABLE_DOC=OFF -DBUILD_TESTING=OFF -DENABLE_SHARED_LIB=OFF \
          -DENABLE_STATIC_LIB=ON -DBUILD_STATIC_LIBS=ON
        cmake --build out --target install""",
    # kernmill finds the certificates when it runs: see src/base/http_attempt.hpp.
    "curl": CMAKE
    + """ -DBUILD_CURL_EXE=OFF -DBUILD_TESTING=OFF -DBUILD_EXAMPLES=OFF -DBUILD_LIBCURL_DOCS=OFF \
          -DBUILD_MISC_DOCS=OFF -DENABLE_MANUAL=OFF -DHTTP_ONLY=ON -DCURL_USE_OPENSSL=ON \
          -DCURL_CA_BUNDLE=none -DCURL_CA_PATH=none -DCURL_DISABLE_OPENSSL_AUTO_LOAD_CONFIG=ON \
          -DCURL_DISABLE_NTLM=ON -DCURL_USE_LIBPSL=OFF -DCURL_USE_LIBSSH2=OFF -DCURL_BROTLI=OFF \
          -DCURL_ZSTD=OFF -DUSE_LIBIDN2=OFF -DUSE_NGHTTP2=ON
        cmake --build out --target install""",
    "libarchive": CMAKE
    + """ -DENABLE_TEST=OFF -DENABLE_TAR=OFF -DENABLE_CPIO=OFF -DENABLE_CAT=OFF -DENABLE_UNZIP=OFF \
          -DENABLE_OPENSSL=OFF -DENABLE_LZ4=OFF -DENABLE_ZSTD=OFF -DENABLE_ACL=OFF \
          -DENABLE_XATTR=OFF -DENABLE_WERROR=OFF
        cmake --build out --target archive_static
        cp out/libarchive/libarchive.a "$PREFIX/lib"
        cp libarchive/archive.h libarchive/archive_entry.h "$PREFIX/include" """,
}
# Headers alone, from the packages that the ordinary build uses.
HEADERS = {"libcli11-dev": "CLI", "libtomlplusplus-dev": "toml++", "nlohmann-json3-dev": "nlohmann"}


def compiler_environment(tools: str, prefix: Path) -> dict[str, str]:
    """`tools` is the path of the compiler, less its final `gcc`."""
    flags = "-fPIC -ffunction-sections -fdata-sections -fstack-protector-strong"
    return {
        **{k: v for k, v in os.environ.items() if not re.search("FLAGS$|_PATH$|^CPATH$", k)},
        **{"CC": tools + "gcc", "CXX": tools + "g++", "AR": tools + "ar"},
        **{"CFLAGS": "-O2 -DNDEBUG " + flags, "CXXFLAGS": flags},
        "PREFIX": str(prefix),
        "PKG_CONFIG_LIBDIR": str(prefix / "lib/pkgconfig"),
    }


def _write_notice(prefix: Path, name: str, version: str, copyright_file: Path) -> None:
    text = copyright_file.read_text()
    # Debian's files only point at the common licences.
    for common in sorted(set(re.findall(r"/usr/share/common-licenses/[\w.-]*\w", text))):
        if Path(common).is_file() and "GPL" not in common:
            text += f"\n{common}:\n\n{Path(common).read_text()}"
    (prefix / "licenses" / f"{name}.txt").write_text(f"{name} {version}\n\n{text}")


def build(work: Path, tools: str, jobs: int, newest_only: bool) -> Path:
    """Returns the prefix. A library whose recipe and compiler are unchanged is kept."""
    prefix = work / "prefix"
    for folder in ("include", "lib", "licenses", "stamps"):
        (prefix / folder).mkdir(parents=True, exist_ok=True)
    env = compiler_environment(tools, prefix)
    env.update(MAKEFLAGS=f"-j{jobs}", CMAKE_BUILD_PARALLEL_LEVEL=str(jobs))
    sources = None
    for name, recipe in RECIPES.items():
        key = hashlib.sha256(f"{tools}{env['CFLAGS']}{recipe}".encode()).hexdigest()
        stamp = prefix / "stamps" / name
        if stamp.exists() and stamp.read_text() == key and not newest_only:
            continue
        sources = sources or Sources(work / "apt", newest_only)
        tree, log = work / name, work / f"{name}.log"
        shutil.rmtree(tree, ignore_errors=True)
        version = sources.unpack(name, tree)
        print(f"building {name} {version}", file=sys.stderr)
        with log.open("w") as out:
            done = subprocess.run(["sh", "-ec", recipe], cwd=tree, env=env, stdout=out, stderr=out)
        if done.returncode != 0:
            sys.exit(f"{log.read_text()[-3000:]}\nerror: {name} did not build; see {log}")
        _write_notice(prefix, name, version, tree / "debian/copyright")
        shutil.rmtree(tree)
        stamp.write_text(key)
    for package, folder in HEADERS.items():
        shutil.copytree(f"/usr/include/{folder}", prefix / "include" / folder, dirs_exist_ok=True)
        version = subprocess.check_output(["dpkg-query", "-Wf${Version}", package], text=True)
        name = package.removesuffix("-dev")
        _write_notice(prefix, name, version, Path("/usr/share/doc", package, "copyright"))
    return prefix
