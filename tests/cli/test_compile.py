import platform
import subprocess
from pathlib import Path

import pytest

from tilewire.cli import main

ADD = (Path(__file__).parent / "add.ttir").read_text()


@pytest.fixture
def compile_text(tmp_path, capsys, monkeypatch):
    """Returns what `tilewire compile` prints: its code, or its error where `fails` is set."""
    monkeypatch.chdir(tmp_path)

    def run(text, *options, fails=False, name="add.ttir"):
        Path(name.partition(":")[0]).write_bytes(text if isinstance(text, bytes) else text.encode())
        status = main(["compile", name, *options])
        printed = capsys.readouterr()
        assert status == fails, printed.err
        assert not (printed.out if fails else printed.err)
        return printed.err if fails else printed.out

    return run


@pytest.mark.parametrize(
    ("options", "instruction"),
    [
        (["--target", "x86-64-v3"], "%ymm"),
        (["--target", "x86-64-v4"], "%zmm"),
        (["--target", "x86-64-v3", "--cpu", "skylake-avx512"], "%zmm"),
        (["--target", "x86-64-v4", "--features=-avx512f"], "vmaskmovps"),
        (["--target", "aarch64"], ".4s"),
        (["--target", "aarch64-sve"], "whilel"),
        (["--target", "aarch64", "--cpu", "neoverse-v1"], "whilel"),
        (["--target", "riscv64"], "vsetvli"),
        (["--target", "riscv64", "--cpu", "spacemit-x60"], "zvl256b"),
        (["--emit", "vir"], "!vir.vec<?xf32>"),
        (["--emit", "llvm"], "@add_kernel = "),
    ],
    ids=str,
)
def test_each_target_uses_its_vectors(compile_text, options, instruction):
    assert instruction in compile_text(ADD, *options)


def test_vir_compiles_as_its_source_does(compile_text):
    vir = compile_text(ADD, "--target", "riscv64", "--emit", "vir")
    assert compile_text(vir, "--target", "riscv64") == compile_text(ADD, "--target", "riscv64")


def test_an_object_exports_only_its_descriptor(compile_text):
    compile_text(ADD, "--emit", "obj")
    symbols = subprocess.check_output(["nm", "--extern-only", "--defined-only", "add.o"], text=True)
    assert symbols.split()[2:] == ["add_kernel"]


@pytest.mark.parametrize(
    "variant",
    [
        ADD.replace("\n", "\r\n"),
        ADD.replace("\n", "\r"),
        ADD.encode("utf-8-sig"),
        "// größer\n" + ADD,
        ADD.rstrip(),
        ADD + "// no newline after this comment {{{",
        ADD.partition("\n")[2],
    ],
    ids=["crlf", "cr", "bom", "accents", "no-newline", "comment", "undefined-alias"],
)
def test_the_same_text_saved_otherwise_compiles_the_same(compile_text, variant):
    assert compile_text(variant) == compile_text(ADD)


@pytest.mark.parametrize(
    ("encoding", "line"), [("utf-16", 1), ("utf-16-le", 1), ("utf-32", 1), ("cp1252", 4)]
)
def test_another_encoding_is_named_as_the_cause(compile_text, encoding, line):
    text = ADD.replace("%block = ", "// für\n%block = ").encode(encoding)
    message = compile_text(text, fails=True)
    assert "error: this is not UTF-8 text" in message
    assert message.startswith(f"add.ttir:{line}: ")


@pytest.mark.parametrize("text", ["", "\ufeff", " \r\n\n"])
@pytest.mark.parametrize("option", ["--emit=asm", "--emit=vir", "--target=sm_90a"])
def test_an_empty_file_is_an_error(compile_text, text, option):
    message = compile_text(text, option, name="empty.mlir", fails=True)
    assert message == "empty.mlir:1: error: the file is empty\n"


def test_the_parser_tells_a_mosaic_module_from_text_that_mentions_one(compile_text):
    iota = '"mosaic_gpu.broadcasted_iota"() {dimension = 0 : i32} : () -> vector<128xi32>'
    message = compile_text(f"func.func @f() {{\n\t%0 = {iota}\n\treturn\n}}", fails=True)
    assert "this is a Mosaic GPU module, and native is a CPU" in message
    located = ADD.replace('loc("sum"', 'loc(\n"mosaic_gpu.sum"')
    assert compile_text(located) == compile_text(ADD)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("%starts, %lanes", "%starts %lanes", "add.ttir:9:"),
        ("%starts, %lanes", "%starts, %nothing", "add.ttir:9:"),
        ("end = 256", "end = 128", "add.ttir:8:"),
        ("arith.muli", "arith.times", "add.ttir:6:"),
        ("    tt.return\n", "", "error"),
        ("  } loc(#loc)\n}", "", "add.ttir:"),
        ("%block = ", "\0%block = ", "add.ttir:4: error: this is not UTF-8 text"),
        ("tt.get_program_id", "tt.get_future_id", "add.ttir:5: error: unknown operation"),
        ("tt.get_program_id x : i32", '"tt.get_future_id"() : () -> i32', "`tt.get_future_id`"),
        (ADD, "module {}", "add.ttir:1: error: there is no kernel"),
    ],
    ids=range(10),
)
def test_malformed_ir_names_its_line(compile_text, old, new, message):
    assert message in compile_text(ADD.replace(old, new), fails=True)


def test_an_operation_of_a_newer_triton_names_the_python_line_and_the_versions(compile_text):
    message = compile_text(ADD.replace("arith.addf", "tt.future_add"), fails=True)
    assert message.splitlines() == [
        "vectors.py:9: error: unknown operation `tt.future_add`; "
        "Tilewire supports Triton 3.6 to 3.9",
        "add.ttir:20: note: the operation is here",
    ]


@pytest.mark.parametrize(
    "make_text",
    [
        lambda: "module {" * 100_000,
        lambda: "#a = " + "[" * 100_000,
        lambda: "!a = " + "tuple<" * 100_000,
        lambda: "#a = affine_map<(i) -> (" + "- " * 100_000,
        lambda: "#a0 = 1\n" + "".join(f"#a{i + 1} = [#a{i}]\n" for i in range(100_000)),
    ],
    ids=["regions", "arrays", "types", "signs", "aliases"],
)
def test_deep_nesting_is_refused(compile_text, make_text):
    assert "deeper than the limit of 200" in compile_text(make_text(), fails=True)


def test_an_endless_file_is_refused(capsys):
    assert main(["compile", "/dev/zero"]) == 1
    assert "larger than the limit of 64 MiB" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--target", "sm_90a", "--emit", "ptx"], "`sm_90a` is a GPU"),
        (["--emit", "cubin"], "cubin is for GPUs"),
        (["--cpu", "z80"], f"{platform.machine()} has no CPU `z80`"),
        (["--features", "+wings"], "has no feature `wings`"),
        (["--target", "x86-64-v3", "--cpu", "i386"], "no supported vector unit"),
        (["--target", "riscv64", "--cpu", "sifive-u74"], "no supported vector unit"),
        (["-o", "add.ttir"], "would overwrite the input"),
        (["-o", "missing/add.s"], "No such file or directory"),
        (["--signature", "i32"], "for a Python kernel"),
    ],
    ids=str,
)
def test_bad_options_are_refused(compile_text, options, message):
    assert message in compile_text(ADD, *options, fails=True)
    assert Path("add.ttir").read_text() == ADD


FILL = """
import triton, triton.language as tl
print("imported")
@triton.autotune([triton.Config({"BLOCK": 8})], key=[])
@triton.jit
def fill(out, int, step, BLOCK: tl.constexpr, TYPE: tl.constexpr = tl.float32):
    tl.store(out + tl.arange(0, BLOCK) * step, int.to(TYPE))
"""


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("k.py", [], "name the kernel"),
        ("k.py:empty", [], "no kernel `empty`; its kernels: fill"),
        ("k.py:fill", ["--signature=*fp32,i32,i32"], "-D BLOCK=VALUE"),
        ("k.py:fill", ["-DBLOCK=8", "-DSIZE=1"], "no argument `SIZE`"),
        ("k.py:fill", ["-DBLOCK=8", "--signature=*fp32"], "3 arguments need one: out, int, step"),
        (
            "k.py:fill",
            ["-DBLOCK=8", "--signature=*fp32,int,i32"],
            "`int`, for `int`, is not a type",
        ),
        ("k.py:fill", ["-DBLOCK=7", "--signature=*fp32,i32,i32"], "power of 2"),
    ],
    ids=str,
)
def test_a_python_kernel_needs_its_signature_and_constants(compile_text, name, options, message):
    assert message in compile_text(FILL, *options, name=name, fails=True)


def test_a_python_kernel_gives_an_object_and_a_header(tmp_path, capsys):
    (tmp_path / "k.py").write_text(FILL)
    options = ["-DBLOCK=8", "-Dstep=2", "-DTYPE=tl.float16", "--signature=*fp16,u8", "--name=put"]
    command = ["compile", f"{tmp_path}/k.py:fill", "--emit=obj", f"-o{tmp_path}/k.o", *options]
    assert main(command) == 0
    assert capsys.readouterr().out == ""
    header = " ".join((tmp_path / "k.h").read_text().split())
    assert (
        "put_launch( int32_t grid_x, int32_t grid_y, int32_t grid_z, uint16_t *arg_out," in header
    )
    assert "uint8_t arg_int)" in header
    assert "#define put_BLOCK (8)" in header
    assert b"put_kernel" in (tmp_path / "k.o").read_bytes()


def test_only_a_generated_header_is_overwritten(tmp_path, capsys):
    (tmp_path / "k.py").write_text(FILL)
    options = ["-DBLOCK=8", "-Dstep=2", "-DTYPE=tl.float16", "--signature=*fp16,u8"]
    command = ["compile", f"{tmp_path}/k.py:fill", "--emit=obj", f"-o{tmp_path}/k.o", *options]
    (tmp_path / "k.h").write_text("int mine(void);\n")
    for header in ([], [f"--header={tmp_path}/k.h"], [f"--header={tmp_path}/k.o"]):
        assert main([*command, *header]) == 1
        assert "header would overwrite" in capsys.readouterr().err
    assert (tmp_path / "k.h").read_text() == "int mine(void);\n"
    assert not (tmp_path / "k.o").exists()
    (tmp_path / "k.h").unlink()
    assert [main(command), main([*command, "--name=again"])] == [0, 0]
    assert "again_launch" in (tmp_path / "k.h").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "-D EVEN=VALUE"),
        (["-DEVEN=false"], "`false`, for `EVEN`"),
        (["-DEVEN=1-1"], "`1-1`, for `EVEN`"),
    ],
)
def test_a_constant_is_never_guessed(compile_text, options, message):
    source = """
import triton, triton.language as tl
@triton.heuristics({"EVEN": lambda arguments: arguments["n"] % 2 == 0})
@triton.jit
def kernel(n, EVEN: tl.constexpr = True):
    pass
"""
    assert message in compile_text(
        source, "--signature=i32", *options, name="k.py:kernel", fails=True
    )
