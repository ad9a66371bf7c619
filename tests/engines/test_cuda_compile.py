"""NVRTC, which needs no driver, compiles the kernel variants that the launch code asks for."""

import itertools

import pytest

from tests.rig.kernels import CUPY_OPTIONS, asked_for

ARCHITECTURES = [75, 80, 86, 89, 90]


def compile_for(architecture, source, options):
    """The cubin and the compiler's log."""
    from cuda.bindings import nvrtc

    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], [])
    options = [option.encode() for option in (*options, *CUPY_OPTIONS, f"-arch=sm_{architecture}")]
    nvrtc.nvrtcCompileProgram(program, len(options), options)
    log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
    nvrtc.nvrtcGetProgramLog(program, log)
    cubin = bytearray(nvrtc.nvrtcGetCUBINSize(program)[1] or 0)
    if cubin:
        nvrtc.nvrtcGetCUBIN(program, cubin)
    nvrtc.nvrtcDestroyProgram(program)
    return cubin, log.rstrip(b"\0").decode()


@pytest.mark.parametrize("qubits", [1, 12, 30])
def test_variants_compile(emulator, monkeypatch, qubits):
    asked = asked_for(emulator, monkeypatch, qubits)
    circuits = {"angles", "coefficients", "stage", "add_terms"}
    assert set(asked) == {"amplitude", "product", "iqp_pass", "make_turns", *circuits}
    for name, variants in asked.items():
        # Every variant and every architecture, though not every pairing: that would take minutes.
        pairings = zip(itertools.cycle(ARCHITECTURES), itertools.cycle(variants))
        for architecture, options in itertools.islice(pairings, max(len(variants), len(ARCHITECTURES))):
            cubin, log = compile_for(architecture, variants[options], options)
            assert name.encode() in cubin, f"sm_{architecture} {' '.join(options)}\n{log}"
