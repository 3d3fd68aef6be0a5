"""The kernels of the checks that only a GPU has."""

import triton
import triton.language as tl

import tilewire.language as tw


@triton.jit
def right_pe():
    return (tw.my_pe() + 1) % tw.n_pes()


@triton.jit
def send(inbox, staging, flag, stamp, peer, BY_PUT: tl.constexpr, WORDS: tl.constexpr):
    lanes = tl.arange(0, WORDS)
    if BY_PUT:
        tl.store(staging + lanes, stamp * WORDS + lanes)
        tw.put_signal(inbox, staging, WORDS, flag, stamp, peer)
    else:
        tw.store(inbox + lanes, stamp * WORDS + lanes, peer)
        tw.signal(flag, stamp, peer)


@triton.jit
def pass_messages(
    inboxes, stagings, flags, stale, rounds, BY_PUT: tl.constexpr, WORDS: tl.constexpr
):
    """In each round each program sends a message to its twin, and gets one back."""
    program, peer = tl.program_id(0), tw.my_pe() ^ 1
    inbox, staging = inboxes + program * WORDS, stagings + program * WORDS
    flag = flags + program * 32
    # Each word is read by another warp than the one that wrote it.
    lanes = WORDS - 1 - tl.arange(0, WORDS)
    wrong = tl.zeros([WORDS], tl.int32)
    for stamp in range(1, rounds + 1):
        if peer % 2 == 1:
            send(inbox, staging, flag, stamp, peer, BY_PUT, WORDS)
        tw.wait_until(flag, "==", stamp)
        wrong += (tl.load(inbox + lanes) != stamp * WORDS + lanes).to(tl.int32)
        if peer % 2 == 0:
            send(inbox, staging, flag, stamp, peer, BY_PUT, WORDS)
    tl.store(stale + program, tl.sum(wrong))


@triton.jit
def pass_tiles(inboxes, flags, stale, rounds, SIDE: tl.constexpr):
    """As `pass_messages`, through tensor descriptors, whose loads and stores are asynchronous."""
    program, peer = tl.program_id(0), tw.my_pe() ^ 1
    inbox, flag = inboxes + program * SIDE * SIDE, flags + program * 32
    mine = tl.make_tensor_descriptor(inbox, [SIDE, SIDE], [SIDE, 1], [SIDE, SIDE])
    remote = tw.remote_ptr(inbox, peer)
    theirs = tl.make_tensor_descriptor(remote, [SIDE, SIDE], [SIDE, 1], [SIDE, SIDE])
    wrong = tl.zeros([SIDE, SIDE], tl.int32)
    for stamp in range(1, rounds + 1):
        tile = tl.full([SIDE, SIDE], stamp, tl.int32)
        if peer % 2 == 1:
            theirs.store([0, 0], tile)
            tw.signal(flag, stamp, peer)
        tw.wait_until(flag, "==", stamp)
        wrong += (mine.load([0, 0]) != tile).to(tl.int32)
        if peer % 2 == 0:
            theirs.store([0, 0], tile)
            tw.signal(flag, stamp, peer)
    tl.store(stale + program, tl.sum(wrong))


@triton.jit
def put_bytes(dest, source, cases):
    """Each program makes one copy, whose offsets and size are a row of `cases`."""
    case = cases + 3 * tl.program_id(0)
    tw.put(dest + tl.load(case), source + tl.load(case + 1), tl.load(case + 2), right_pe())


@triton.jit
def copy_by_engine(dest, source, signals, seen, pieces, PIECE: tl.constexpr):
    """Makes its source, queues it in pieces, and reads what its neighbour queued."""
    lanes = tl.arange(0, PIECE)
    start = tl.program_id(0) * pieces * PIECE
    for piece in range(pieces):
        at = start + piece * PIECE
        tl.store(source + at + lanes, at + lanes + tw.my_pe())
        tw.dma_put_nbi(dest + at, source + at, PIECE, right_pe())
    tw.dma_put_signal_nbi(dest, source, 0, signals + 1 + tl.program_id(0), 7, right_pe())
    tw.dma_put_signal_nbi(dest, source, 0, signals, 2, right_pe(), "add")
    tw.dma_quiet()
    for piece in range(pieces):
        tl.store(source + start + piece * PIECE + lanes, -1)
    tw.wait_until(signals + 1 + tl.program_id(0), "==", 7)
    for piece in range(pieces):
        at = start + piece * PIECE
        tl.store(seen + at + lanes, tl.load(dest + at + lanes))


@triton.jit
def wait_then_store(signal, value, out):
    seen = tw.wait_until(signal, ">=", value)
    tl.store(out + tl.arange(0, 256), seen)


@triton.jit
def wait_then_exchange(signal, value, remote, local, count):
    tw.wait_until(signal, ">=", value)
    tw.put(remote, local, count, 1)
    tw.quiet()
    tw.get(local + count, remote, count, 1)


@triton.jit
def signal_after_failure(remote, out):
    """The first thread, which acts for its program, is the only one to fail."""
    lanes = tl.arange(0, 128)
    tw.put_value(remote + 0 * lanes, 0, tl.where(lanes == 0, 77, 0))
    tw.signal(remote, 1, tw.my_pe())
    tl.store(out + lanes % 4, 1)


@triton.jit
def meet(out):
    tw.barrier_all()
    tl.store(out, 1)


@triton.jit(do_not_specialize=["amount"])
def add_to_neighbour(total, amount):
    tw.atomic_add(total, amount, right_pe())


@triton.jit
def multiply_after_wait(signal, a, b, c, k, SIZE: tl.constexpr):
    """Tensor cores read swizzled shared memory, which the library's own must not misalign."""
    scale = tw.wait_until(signal, ">", 0)
    lanes = tl.arange(0, SIZE)
    inner = tl.arange(0, 32)
    product = tl.zeros((SIZE, SIZE), tl.float32)
    for start in range(0, k, 32):
        x = tl.load(a + lanes[:, None] * k + start + inner[None, :])
        y = tl.load(b + (start + inner[:, None]) * SIZE + lanes[None, :])
        product = tl.dot(x, y, product)
    tl.store(c + lanes[:, None] * SIZE + lanes[None, :], product * scale)
