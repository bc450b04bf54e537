"""Reads the device code in a library, with only the module id set aside.

The id is part of the names of things with internal linkage. nvcc's and ours may differ in length,
which moves everything after it in a string table, so symbols are compared by name, not by offset.
"""

import re
import struct
import subprocess
import tempfile
from pathlib import Path

from elftools.elf.elffile import ELFFile

# In a mangled name, the id comes with its length.
MODULE = re.compile(rb"(\d\d)(?=(_INTERNAL_|_GLOBAL__N__)[0-9a-f]{8}_\d+_)")
# In a cut unit, Thrust's unused private variables are not named after the list of archs.
THRUST_ARCHS = re.compile(rb"(?<=<module>6thrust)\d+THRUST_\w+?_(NS|ANY_ARCHS)")
NAME_SECTIONS = (".strtab", ".shstrtab", ".debug_str", ".nv_debug_ptx_txt")
# From sm_100 on, there are two.
SYMBOL_TABLES = (".symtab", ".nv.merc.symtab")


def find_cuobjdump(kernmill, cuda="13.0"):
    """That of a pinned toolkit, which a build must have installed."""
    toolchains = kernmill.json("toolchain", "list")["toolchains"]
    toolkit = next(entry for entry in toolchains if entry["name"].startswith(f"cuda-{cuda}"))
    return Path(toolkit["path"]) / "bin/cuobjdump"


def without_module_id(data):
    result = b""
    while found := MODULE.search(data):
        result += data[: found.start()] + found[2] + b"<module>"
        data = data[found.end() + int(found[1]) :]
    return THRUST_ARCHS.sub(b"", result + data)


def plain_name(name):
    return without_module_id(name.encode()).decode()


def read_cubin(path):
    with path.open("rb") as file:
        elf = ELFFile(file)
        parts = {"header": (elf["e_flags"], elf["e_type"], dict(elf["e_ident"]))}
        for index, section in enumerate(elf.iter_sections()):
            header = dict(section.header)
            del header["sh_name"], header["sh_offset"]
            if section.name in NAME_SECTIONS:
                del header["sh_size"]
                body = without_module_id(section.data())
            elif section.name in SYMBOL_TABLES:
                names = elf.get_section(header["sh_link"])
                body = [
                    (plain_name(names.get_string(name)), *rest)
                    for name, *rest in struct.iter_unpack("<IBBHQQ", section.data())
                ]
            else:
                body = section.data()
            parts[plain_name(section.name)] = (index, header, body)
        assert len(parts) == elf.num_sections() + 1, "two sections have one name"
        return parts


def read_ptx(path):
    # Debug strings are spelled as lists of numbers, and may hold the id too.
    def spell(lines):
        return b".b8 " + bytes(map(int, re.findall(rb"\b\d+", lines[0]))) + b"\n"

    return without_module_id(re.sub(rb"(?m)(^\.b8 [\d,]+\n)+", spell, path.read_bytes()))


def device_code(cuobjdump, library):
    """{(image, part): content} for every cubin and PTX in the bytes `library`."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "library.so").write_bytes(library)
        for option in ("-xelf", "-xptx"):
            command = [cuobjdump, option, "all", "library.so"]
            subprocess.run(command, cwd=folder, check=True, capture_output=True)
        code = {(path.name, "text"): read_ptx(path) for path in folder.glob("*.ptx")}
        for path in folder.glob("*.cubin"):
            code |= {(path.name, part): content for part, content in read_cubin(path).items()}
        return code


def without_file_stamps(code):
    """Also sets aside the folder, time and size of each file in a DWARF 2 line table."""
    code = dict(code)
    for key in [key for key in code if key[1] == "text"]:
        code[key] = re.sub(rb'(\.file\s+\d+ ")(?:[^"]*/)?([^"]*")[, \d]*', rb"\1\2", code[key])
    number = rb"[\x80-\xff]*[\x00-\x7f]"
    entry = re.compile(rb"([^\0]+\0" + number + rb")" + number * 2)
    for image in [image for image, part in code if part == ".debug_line"]:
        index, header, data = code[image, ".debug_line"]
        length, version, header_length = struct.unpack_from("<IHI", data)
        assert (length + 4, version) == (len(data), 2)
        program = 10 + header_length
        files = data.index(b"\0\0", 14 + data[14]) + 2
        body = (data[10 : 14 + data[14]], entry.findall(data[files:program]), data[program:])
        code[image, ".debug_line"] = (index, header | {"sh_size": None}, body)
        # Relocations count from the section's start, and so move with the table's length.
        for part, layout in ((".rel.debug_line", "<QQ"), (".rela.debug_line", "<QQq")):
            if (image, part) in code:
                index, header, data = code[image, part]
                body = [(at - program, *rest) for at, *rest in struct.iter_unpack(layout, data)]
                code[image, part] = (index, header, body)
    return code


def images(code):
    """Their names less the source's, like "sm_90a.cubin"."""
    return sorted(".".join(image.split(".")[-2:]) for image in {image for image, _ in code})


def differences(left, right):
    """The (image, part) pairs that differ. Comparing no kernels at all is an error."""
    for code in (left, right):
        assert any(part.startswith(".text.") for _, part in code), "there is no machine code"
    return sorted(key for key in left.keys() | right.keys() if left.get(key) != right.get(key))
