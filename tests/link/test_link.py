import pytest

from tilewire.cli import main
from tilewire.compiler import CompileError, link

TRIPLES = ["x86_64-unknown-linux-gnu", "nvptx64-nvidia-cuda", "amdgcn-amd-amdhsa"]

LIBRARY = """
@state = global i32 0
@unused_state = global i32 0
define void @put(ptr %to, i32 %value, i1 %remote) {
  br i1 %remote, label %network, label %local
local:
  store i32 %value, ptr %to
  ret void
network:
  call void @send(ptr %to)
  ret void
}
define internal void @send(ptr %to) noinline {
  store volatile ptr %to, ptr @state
  ret void
}
define i64 @next(i64 %address) {
  %sum = add i64 %address, 8
  ret i64 %sum
}
define i32 @count(i32 %n) {
  %done = icmp eq i32 %n, 0
  br i1 %done, label %end, label %more
more:
  %less = sub i32 %n, 1
  %rest = call i32 @count(i32 %less)
  ret i32 %rest
end:
  ret i32 0
}
define void @unused() {
  store i32 1, ptr @unused_state
  ret void
}
"""


@pytest.fixture(params=TRIPLES)
def run(request, tmp_path):
    triple = f'target triple = "{request.param}"\n'
    library = tmp_path / "library.ll"
    library.write_text(triple + LIBRARY)

    def run(declarations, body):
        kernel = (
            f"{declarations}\ndefine void @kernel(ptr %p, i64 %a, i1 %c) {{\n{body}\nret void}}"
        )
        output, calls = link((triple + kernel).encode(), "kernel.ll", [library])
        return output.decode(), {call.callee: call.reason for call in calls}

    return run


PUT = "declare void @put(ptr, i32, i1)"


def test_only_what_is_used_is_linked_and_it_is_inlined(run):
    text, calls = run(PUT, "call void @put(ptr %p, i32 7, i1 false)")
    assert calls == {}
    assert "store i32 7, ptr %p" in text
    assert text.count("define ") == 1
    assert "unused" not in text


def test_each_call_that_is_left_has_its_reason(run):
    text, calls = run(
        f"{PUT}\ndeclare i32 @count(i32)\ndeclare void @elsewhere(i32)",
        """call void @put(ptr %p, i32 7, i1 %c)
           %n = call i32 @count(i32 5)
           call void @elsewhere(i32 %n)
           call void %p()""",
    )
    assert "recursive" in calls.pop("count")
    assert calls == {
        "send": "it is marked noinline",
        "elsewhere": "no library defines it",
        "(pointer)": "the call is indirect",
    }
    assert "@state = global i32 0" in text


def test_pointers_and_64_bit_integers_stand_for_each_other(run):
    text, calls = run(
        "declare void @put(i64, i32, i1)\ndeclare ptr @next(ptr)",
        """call void @put(i64 %a, i32 7, i1 false)
           %q = call ptr @next(ptr %p)
           store i32 9, ptr %q""",
    )
    assert calls == {}
    assert "inttoptr i64 %a to ptr" in text
    assert "ptrtoint ptr %p to i64" in text


@pytest.mark.parametrize(
    ("result", "arguments"),
    [
        ("i32", "ptr null, i32 0, i1 0"),
        ("void", "i32 0, i32 0, i1 0"),
        ("void", "ptr null, i64 0, i1 0"),
        ("void", "ptr null, float 0.0, i1 0"),
        ("void", "ptr addrspace(1) null, i32 0, i1 0"),
        ("void", "ptr null, i32 0"),
    ],
)
def test_any_other_difference_shows_both_signatures(run, result, arguments):
    # The declaration is right, so only a check of the call itself finds this.
    with pytest.raises(CompileError) as error:
        run(PUT, f"call {result} @put({arguments})")
    types = ", ".join(argument.rpartition(" ")[0] for argument in arguments.split(", "))
    assert f"called as:  {result} @put({types})" in str(error.value)
    assert "defined as: void @put(ptr, i32, i1)" in str(error.value)


def test_a_library_may_use_a_later_one(tmp_path):
    first, second = tmp_path / "first.ll", tmp_path / "second.ll"
    first.write_text("declare i32 @b() define i32 @a() { %x = call i32 @b() ret i32 %x }")
    second.write_text("define i32 @b() { ret i32 42 }")
    source = b"declare i32 @a() define i32 @kernel() { %x = call i32 @a() ret i32 %x }"
    bitcode, calls = link(source, "kernel.ll", [first, second], bitcode=True)
    assert calls == []
    assert b"ret i32 42" in link(bitcode, "kernel.bc", [])[0]


@pytest.mark.parametrize(
    ("library", "message"),
    [
        (b"BC\xc0\xde and no more", "cannot read this library"),
        (b'target triple = "riscv64" define void @f() { ret void }', "is for riscv64"),
        (b"@f = global i32 0", "`f` is a variable"),
        (b"define void @f() { %x = add i32 %x, 1 ret void }", "library.bc: error"),
    ],
)
def test_a_bad_library_is_an_error(tmp_path, library, message):
    (tmp_path / "library.bc").write_bytes(library)
    source = (
        b'target triple = "x86_64" declare void @f() define void @k() { call void @f() ret void }'
    )
    with pytest.raises(CompileError, match=message):
        link(source, "kernel.ll", [tmp_path / "library.bc"])


def test_malformed_llvm_names_its_line():
    with pytest.raises(CompileError, match=r"kernel\.ll:2:\d+: error"):
        link(b"define void @k() {\n  nonsense\n}", "kernel.ll", [])


RING_PUT = """
target triple = "x86_64-unknown-linux-gnu"
declare i32 @nvshmem_my_pe()
declare i32 @nvshmem_n_pes()
declare {result} @nvshmem_int_p(ptr, i32, i32)
define void @ring_put(ptr %destination) {{
  %me = call i32 @nvshmem_my_pe()
  %count = call i32 @nvshmem_n_pes()
  %next = add i32 %me, 1
  %peer = srem i32 %next, %count
  call {result} @nvshmem_int_p(ptr %destination, i32 %me, i32 %peer)
  ret void
}}
"""


def test_ring_put_with_the_wrong_types_is_refused(tmp_path, capsys):
    (tmp_path / "ring.ll").write_text(RING_PUT.format(result="i32"))
    assert main(["link", f"{tmp_path}/ring.ll", "-o", f"{tmp_path}/out.ll"]) == 1
    message = capsys.readouterr().err
    assert "called as:  i32 @nvshmem_int_p(ptr, i32, i32)" in message
    assert "defined as: void @nvshmem_int_p(ptr, i32, i32)" in message
    assert not (tmp_path / "out.ll").exists()


def test_ring_put_corrected_calls_only_the_runtime(tmp_path, capsys):
    (tmp_path / "ring.ll").write_text(RING_PUT.format(result="void"))
    assert main(["link", f"{tmp_path}/ring.ll", "--transport", "p2p"]) == 0
    output = capsys.readouterr()
    assert "@nvshmem_" not in output.out
    # One finds the PE, and the other reports a bad argument.
    left = {line.split()[4] for line in output.err.splitlines()}
    assert left == {"tilewire_current_program", "tilewire_program_fail"}
