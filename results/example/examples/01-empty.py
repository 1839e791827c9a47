# Shows a defect of a token sampler. It prints WRONG and exits with 1 while the defect is there.
#
# Sampler:  sampler.cu
# Symptom:  keeps no token
# Expected: at least one token
# Observed: the whole row is masked
# Ran on:   No GPU: the PTX executor emulated the compiled kernels on the CPU, for sm_120 and the limits of the NVIDIA RTX PRO 6000 Blackwell
import sys
from pathlib import Path

import numpy as np
import contextlib
import ctypes
import os
import struct
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p

# The copy in the bundle, or the sampler's file as an argument. It needs a GPU, its driver and NVRTC.
file = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent / "../sources/baseline/sampler.cu"


def load(name, *versions):
    for version in ("", *versions):
        with contextlib.suppress(OSError):
            return ctypes.CDLL(f"lib{name}.so{version}")
    sys.exit(f"Put lib{name}.so on LD_LIBRARY_PATH.")


def do(function, *arguments):
    if status := function(*arguments):
        sys.exit(f"{function.__name__} failed with status {status}")


def made(kind, function, *arguments):
    do(function, byref(result := kind()), *arguments)
    return result


cuda, nvrtc = load("cuda", ".1"), load("nvrtc", ".13", ".12")
do(cuda.cuInit, 0)
do(cuda.cuCtxSetCurrent, made(c_void_p, cuda.cuDevicePrimaryCtxRetain, 0))
major, minor, multiprocessors = (made(c_int, cuda.cuDeviceGetAttribute, key, 0).value for key in (75, 76, 16))
program = made(c_void_p, nvrtc.nvrtcCreateProgram, file.read_bytes(), b"sampler.cu", 0, None, None)
# Set CUDA_HOME if the file includes the toolkit's headers.
flags = [b"-std=c++17", b"-arch=compute_%d%d" % (major, minor), b"-I%s/include" % os.environb.get(b"CUDA_HOME", b".")]
do(nvrtc.nvrtcCompileProgram, program, len(flags), (c_char_p * len(flags))(*flags))
do(nvrtc.nvrtcGetPTXSize, program, byref(size := c_size_t()))
do(nvrtc.nvrtcGetPTX, program, ptx := ctypes.create_string_buffer(size.value))
module, stream = made(c_void_p, cuda.cuModuleLoadData, ptx), made(c_void_p, cuda.cuStreamCreate, 1)


def upload(array):
    address = made(c_void_p, cuda.cuMemAlloc_v2, c_size_t(array.nbytes + 1))
    do(cuda.cuMemcpyHtoDAsync_v2, address, array.tobytes(), c_size_t(array.nbytes), stream)
    return address.value


def download(address, like):
    do(cuda.cuStreamSynchronize, stream)
    do(cuda.cuMemcpyDtoH_v2, (array := like.copy()).ctypes, c_void_p(address), c_size_t(array.nbytes))
    return array


def launch(name, x, y, z, threads, shared, *arguments):
    kernel = made(c_void_p, cuda.cuModuleGetFunction, module, name.split(b"\0")[0])
    do(cuda.cuFuncSetAttribute, kernel, 8, shared)
    do(cuda.cuLaunchKernel, kernel, x, y, z, threads, 1, 1, shared, stream, (c_char_p * 2)(*arguments), None)


def call(logits, k, p, temperature, min_p, seeds, n):
    """Runs `plan`, and then the launches that it lists."""
    ids, plan = np.full((len(k), n), -1, np.int32), np.zeros(4624, np.uint8)
    addresses, at = [upload(one) for one in (logits, k, p, temperature, min_p, seeds, ids)], upload(plan)
    vocab = logits.shape[1]
    filters = sum(int(on.any()) << bit for bit, on in enumerate([k < vocab, p < 1, min_p > 0, temperature != 1]))
    fields = (0, logits.shape[1], len(k), vocab, n, multiprocessors, filters)
    launch(b"plan", 1, 1, 1, 1, 0, struct.pack("9Qq6i", *addresses, 0, *fields, 0), struct.pack("Q", at))
    scratch_bytes, count = struct.unpack_from("Qi", plan := download(at, plan))
    scratch = upload(np.full(scratch_bytes, 255, np.uint8))
    for *shape, step in list(struct.iter_unpack("48s5Ii", plan[16:]))[:count]:
        launch(*shape, struct.pack("9Qq6i", *addresses, scratch, *fields, step))
    return download(addresses[0], logits)


logits = np.array([[1000000000.0, 4.546758, 4.129433, 3.8636825, 3.996893, 3.9126332]], np.float32)
k = np.array([6], np.int32)
p = np.array([0.95], np.float32)
temperature = np.array([1.0], np.float32)
min_p = np.array([0.0], np.float32)
seeds = np.array([8785535186183602934], np.uint64)
ROW, n = 0, 0  # The row that is judged, and the draws for each row.
row = logits[ROW]

answers = [call(logits.copy(), k, p, temperature, min_p, seeds, n)[ROW].copy()]
for answer in answers:
    kept = np.flatnonzero(answer != -np.inf)
    kept = kept[row[kept] >= 999999940.0]  # The others have no probability, kept or not.
    best = np.argsort(-row, kind="stable")[: len(kept)]
    print("It kept", len(kept), "tokens:", kept, "and should keep the best 1")
    right = len(kept) == 1 and sorted(row[kept]) == sorted(row[best])
    if not right:
        sys.exit("WRONG")
print("right")
