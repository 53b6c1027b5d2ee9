"""The VNNI kernels give the bits of the scalar ones, with SIMDe's plain C in place of their instructions.

That checks their source on any computer with AVX2. tests/runtime/test_int8_body.py runs the real
instructions of the best set, where the processor has them.
"""

import ctypes
from pathlib import Path

import pytest

from bitfleet.runtime import Runtime, available_kernels
from bitfleet.runtime.library import INCLUDE_FOLDERS
from bitfleet.runtime.native import ffi

pytestmark = pytest.mark.slow

EMULATION = """
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <immintrin.h>
#include <simde/x86/avx512.h>
#define target(features) unused
/* SIMDe 0.7 lacks these three. */
typedef int ints __attribute__((vector_size(64)));
#define _mm512_cvtepi32_ps(x) __builtin_convertvector((ints)(x), __m512)
#define _mm512_cvttps_epi32(x) ((__m512i)__builtin_convertvector(x, ints))
#define _mm512_cvtepu8_epi32(x) ((__m512i)__builtin_convertvector((__v16qu)(x), ints))
#define _mm256_dpbusd_avx_epi32 simde_mm256_dpbusd_epi32
#define _mm256_dpwssd_avx_epi32 simde_mm256_dpwssd_epi32
#include "kernels/avx2/avx2.h"
#undef BF_PIN
#define BF_PIN(vector)
"""
TAKING_OVER = """
#include "kernels/FOLDER/int8_NAME.c"
#include "int8/int8_forward.c"

const bf_int8_kernels *bf_find_int8_kernels(bf_kernels_id id) { return &bf_int8_NAME; }

__attribute__((visibility("default"))) void take_over(bf_runtime *runtime) {
    memset(runtime->int8.prepared, 0, runtime->shape->int8.prepared);
    bf_prepare_int8_body(runtime);
}
"""


@pytest.mark.parametrize(
    ("folder", "name", "prelude"),
    [("avx512", "avx512", EMULATION), ("avx2", "avx_vnni", EMULATION), ("avx2", "avx_vnni", "")],
    ids=["512 bits", "256 bits", "256 bits, not emulated"],
)
def test_every_kind_of_layer(tmp_path, require, run, int8_tools, folder, name, prelude):
    require("gcc")
    if "avx2" not in available_kernels() or not Path("/usr/include/simde").is_dir():
        pytest.skip("needs AVX2 and libsimde-dev")
    if not prelude and "avx_vnni" not in Path("/proc/cpuinfo").read_text():
        pytest.skip("this processor has no AVX-VNNI")
    (tmp_path / "emulated.c").write_text(
        prelude + TAKING_OVER.replace("FOLDER", folder).replace("NAME", name)
    )
    flags = "-std=c11 -O1 -mavx2 -Wno-psabi -shared -fPIC"
    flags += " -fvisibility=hidden -ffunction-sections -Wl,--gc-sections"  # which drop the forward pass
    sources = ["emulated.c", INCLUDE_FOLDERS[0] / "kernels/scalar/int8_scalar.c"]
    run(
        "gcc",
        *flags.split(),
        *(f"-I{each}" for each in INCLUDE_FOLDERS),
        *sources,
        "-o",
        "emulated.so",
        cwd=tmp_path,
    )
    take_over = ctypes.CDLL(str(tmp_path / "emulated.so")).take_over
    for seed in range(16):
        model, frames = int8_tools.model_and_shifted_frames(seed)
        plain, emulated = Runtime(model, kernels="scalar"), Runtime(model, kernels="avx2")
        take_over(ctypes.c_void_p(int(ffi.cast("uintptr_t", emulated.handle))))
        assert emulated.run(frames[:4]).tobytes() == plain.run(frames[:4]).tobytes(), seed
        assert emulated.state_bytes() == plain.state_bytes(), seed
