"""What OpenQASM programs mean, and how the others are refused."""

import math

import numpy as np
import pytest

import qdp
from qdp.circuits import limits
from qdp.circuits.gates import Gate
from qdp.circuits.qasm import read
from qdp.errors import SpecError
from tests.circuits.reference import states
from tests.docs.pages import blocks, section

HEAD = 'OPENQASM 3.0;\ninclude "stdgates.inc";\ninput array[float[64], 3] x;\nqubit[4] q;\n'
ROW = [0.3, -0.8, 2.6]


def gates(body):
    return list(read(HEAD + body).gates)


def angle(text, before=""):
    """The value of an angle between -pi and pi, taken from the state that it makes."""
    return np.angle(states(read(f"{HEAD}{before} gphase({text});"), ROW)[0, 0])


SAME = {
    "a register": ("h q;", "h q[0]; h q[1]; h q[2]; h q[3];"),
    "registers side by side": ("cx q[0:1], q[2:3];", "cx q[0], q[2]; cx q[1], q[3];"),
    "a qubit beside a register": ("cx q[0], q[{3, 1}];", "cx q[0], q[3]; cx q[0], q[1];"),
    "negative indices": ("x q[-1]; y q[-4:-3];", "x q[3]; y q[0]; y q[1];"),
    "slices": ("x q[3:-2:0]; y q[2:]; z q[:0]; h q[1:3][1];", "x q[3]; x q[1]; y q[2]; y q[3]; z q[0]; h q[2];"),
    "a reversed register": ("x q[:-1:];", "x q[3]; x q[2]; x q[1]; x q[0];"),
    "aliases": ("let a = q[3] ++ q[0:1] ++ q[2]; let b = a[1:2]; cx a[0], b;", "cx q[3], q[0]; cx q[3], q[1];"),
    "a range with a step": ("for int i in [3:-2:0] x q[i]; for uint i in [0:3:5] y q[i];", "x q[{3, 1}]; y q[{0, 3}];"),
    "an empty range": ("for int i in [1:0] x q[i]; for int i in {} x q[i];", ""),
    "a set": ("for float t in {0.5, 2} { rx(t) q[0]; }", "rx(0.5) q[0]; rx(2) q[0];"),
    "an array": (
        "array[float, 2, 2] w = {{1, 2}, {3, 4}}; for float t in w[:, 1] rx(t) q[0]; ry(w[1][0]) q[0];",
        "rx(2) q[0]; rx(4) q[0]; ry(3) q[0];",
    ),
    "an inner bound": (
        "for int i in [0:2] { int n = i + 1; for int j in [n:2] cz q[i], q[j]; }",
        "cz q[0], q[1:2]; cz q[1], q[2];",
    ),
    "a counter": (
        "int k = 0; for int i in [0:1] { for int j in [0:k] x q[j]; k += 2; } y q[k - 1];",
        "x q[0]; x q[0:2]; y q[3];",
    ),
    "a ring": ("for int i in [0:1] x q[(i - 1) % 4];", "x q[3]; x q[0];"),
    "hidden names": (
        "int i = 3; for int i in [0:1] { x q[i]; { y q[i]; int i = 2; z q[i]; } } h q[i];",
        "x q[0]; y q[0]; z q[2]; x q[1]; y q[1]; z q[2]; h q[3];",
    ),
    "division in an index": ("x q[3 / 2]; y q[sizeof(x) / 2]; z q[floor(3 / 2)];", "x q[1]; y q[1]; z q[1];"),
    "a definition": (
        "const float c = 2; gate g(a, b) u, v { rx(a * c) v; for int i in [1:2] cp(b) v, u; } g(1, 3) q[2], q[0];",
        "rx(2) q[0]; cp(3) q[0], q[2]; cp(3) q[0], q[2];",
    ),
    "powers": ("pow(2) @ s q[0]; pow(-2) @ t q[0]; pow(0) @ x q;", "s q[0]; s q[0]; tdg q[0]; tdg q[0];"),
    "a power that is a parameter": ("gate g(n) a { pow(n) @ s a; } g(2) q[0];", "s q[0]; s q[0];"),
    "an inverse": ("gate g a { s a; rx(1) a; } inv @ g q[0];", "rx(-1) q[0]; sdg q[0];"),
    "controls": (
        "ctrl(2) @ x q[3], q[0], q[1]; ctrl @ cx q[0], q[1], q[2];",
        "ccx q[3], q[0], q[1]; ccx q[0], q[1], q[2];",
    ),
    "other names": (
        "CX q[0], q[1]; phase(1) q[0]; u1(2) q[0]; cphase(3) q[0], q[1]; u2(1, 2) q[0]; u3(1, 2, 3) q[0];",
        "cx q[0], q[1]; p(1) q[0]; p(2) q[0]; cp(3) q[0], q[1]; U(pi / 2, 1, 2) q[0]; U(1, 2, 3) q[0];",
    ),
    "what does nothing": ('bit[2] c = "01"; creg d[2]; bit e; barrier; barrier q[0], q; /* x q; */ // x q;', ""),
    "a box": ("box { x q[0]; }", "x q[0];"),
}  # fmt: skip


@pytest.mark.parametrize(("body", "plain"), SAME.values(), ids=SAME)
def test_a_program_means_its_plain_form(body, plain):
    assert gates(body) == gates(plain)


def test_controls_keep_their_order_and_reach_a_global_phase():
    body = "gate g a { gphase(0.5); negctrl @ gphase(2) a; } negctrl(2) @ ctrl @ g q[3], q[0], q[2], q[1];"
    outer = ((3, 0), (0, 0), (2, 1))
    assert gates(body) == [Gate("gphase", (), (0.5,), outer), Gate("gphase", (), (2.0,), (*outer, (1, 0)))]


def test_qubits_are_numbered_in_the_order_of_declaration():
    sequence = read("qubit[2] z; qubit a; qreg m[2]; qubit[1] idle; ccx m[1], a, z[1];")
    assert (sequence.qubits, sequence.gates) == (6, [Gate("x", (1,), (), ((4, 1), (2, 1)))])


def test_physical_qubits_count_up_to_the_highest():
    sequence = read("cx $4, $1;")
    assert (sequence.qubits, sequence.gates) == (5, [Gate("x", (1,), (), ((4, 1),))])


def test_features_are_the_inputs_in_the_order_of_declaration():
    sequence = read(
        "input float z; input array[angle[32], 2, 3] m; input int unused; qubit q; input uint[8] a; input bit[2] b;"
        "rx(a) q; rx(m[1, 0]) q; rx(m[0][-1]) q; rx(z) q; rx(b[1]) q;"
    )
    assert (sequence.features, [gate.angles[0].feature for gate in sequence.gates]) == (11, [8, 4, 3, 0, 10])


def test_the_example_in_the_docs():
    sequence = read(blocks(section("encodings.md", "OpenQASM"), "qasm")[0])
    assert (sequence.qubits, sequence.features, sequence.size) == (4, 4, 20)


ANGLES = {
    "π / 4 + τ / 8 - pi / 3 + tau / 10 - euler / 2 + ℇ / 4": math.pi * (1 / 2 - 1 / 3 + 1 / 5) - math.e / 4,
    "-x[0] ** 2": -0.09,
    "2 ** -1 + 2 ** 3 ** 0 - 1 - 1": 0.5,
    "1.0 / 2 / 4 * 2": 0.25,
    "1 / 2.0 + 4 / 2 + int(1 / 2) + int(-3 / 2)": 1.5,
    "float(1) / 2 + float[32](x[0])": 0.8,
    "-7 % 3 + mod(7, -3) + 5.5 % 2": 1.5,
    "x[2] % 1 + mod(x[1], 0.5)": 0.3,
    "int(x[2]) + int[8](-x[2]) / 4.0 + int(-0.9)": 1.5,
    "pi / (1 << 2) + (9 >> 3)": math.pi / 4 + 1,
    "pi / 2 ** 70 * 1180591620717411303424 / 2": math.pi / 2,
    "0x1e - 0b11 - 0o7 - 2_0 + .5 + 1. + 1.e-1 + 2E-2": 1.62,
    "arccos(x[0]) - acos(x[1]) + arcsin(x[0]) - asin(x[1])": 0.0,
    "arctan(x[2]) + atan(1) - arctan2(x[0], x[1])": math.atan(2.6) + math.pi / 4 - math.atan2(0.3, -0.8),
    "floor(x[1]) + ceiling(x[0]) + abs(x[1]) * sign(x[1]) + conj(x[0])": -0.5,
    "sqrt(exp(log(x[2]))) - pow(x[2], 0.5) + sin(x[0]) / cos(x[0]) / tan(x[0])": 1.0,
    " + ".join(["x[0] / 1000"] * 5000): 1.5,
    "(" * 99 + "1" + ")" * 99: 1.0,
}


@pytest.mark.parametrize(("text", "value"), ANGLES.items(), ids=[text[:30] for text in ANGLES])
def test_angles(text, value):
    assert angle(text) == pytest.approx(value, abs=1e-12)


def test_variables_hold_expressions_of_features():
    before = "float sum = 0; for float value in x { sum += value; } const int n = 7 / 2; sum /= n;"
    assert angle("sum", before) == pytest.approx(0.7)


@pytest.mark.parametrize(
    "body",
    [
        "rx(1/2) q;",
        "rx(pi * (3 / 2 + 1)) q;",
        "rx(x[0] ** (1 / 2)) q;",
        "rx(4 ** (1 / 2)) q;",
        "rx(ceiling(3 / 2)) q;",
        "float half = 1 / 2;",
        "for int i in [0:3] rx(i / 4 * pi) q[i];",
        "pow(1/2) @ x q;",
        "input int n; rx(n / 2) q;",
    ],
)
def test_a_division_of_integers_never_loses_its_remainder_unasked(body):
    with pytest.raises(SpecError, match=r"line 5, column \d+: .*division.*remainder.*\.0"):
        gates(body)


PLAIN = "OPENQASM 3;\ninclude 'stdgates.inc';\n// θ\nqubit[2] q;\nfor int i in [0:1] {\n  rx(0.5) q[i]; // A note\n}\n"
SAVED = {
    "BOM": "\ufeff" + PLAIN,
    "CRLF": PLAIN.replace("\n", "\r\n"),
    "CR": PLAIN.replace("\n", "\r"),
    "tabs": PLAIN.replace(" ", "\t"),
    "pasted spaces": PLAIN.replace(" ", "\u00a0"),
    "no version": PLAIN.split("\n", 1)[1],
    "no include": PLAIN.split("\n", 2)[2],
    "no final newline": PLAIN + "// The end",
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_text_as_it_is_saved(text):
    assert read(text).gates == [Gate("rx", (0,), (0.5,)), Gate("rx", (1,), (0.5,))]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_lines_are_counted_as_an_editor_does(newline):
    with pytest.raises(SpecError, match=r"^line 3, column 6: Reset"):
        read(newline.join(["\ufeffqubit q; /* a", "b", "θ */ reset q;"]))


ZZ = "cx a, b; rz(t) b; cx a, b;"


@pytest.mark.parametrize(
    ("name", "body", "count"),
    [
        ("rzz", ZZ, 1),
        ("rxx", f"h b; h a; {ZZ} h a; h b;", 1),
        ("ryy", f"rx(pi / 2) a; rx(pi / 2) b; {ZZ} rx(-pi / 2) a; rx(-pi / 2) b;", 1),
        ("rzz", "cx a, b; p(t) b; cx a, b;", 3),
        ("rzz", "cx a, b; rz(2 * t) b; cx a, b;", 3),
        ("rzz", "cx a, b; rz(x[0]) b; cx a, b;", 3),
        ("rxx", ZZ, 3),
        ("rxx", f"h a; h a; {ZZ} h a; h b;", 7),
        ("ryy", f"h a; h b; {ZZ} h a; h b;", 7),
        ("sxdg", "s a; h a; s a;", 3),
    ],
)
def test_a_definition_means_its_body_and_is_one_gate_only_if_it_is_that_gate(name, body, count):
    named, other = (
        read(f"{HEAD} gate {gate}(t) a, b {{ {body} }} U(1, 2, 3) q; {gate}(x[1]) q[2], q[0];")
        for gate in (name, "other")
    )
    assert len(named.gates) == 4 + count
    np.testing.assert_allclose(states(named, ROW), states(other, ROW), atol=1e-14)


#: A body, with ▸ where the fault is, and a part of the message.
REFUSED = {
    "bit c; c = ▸measure q[0];": "Measurement ('measure') is not supported",
    "bit[4] c; c[0] = ▸measure q[0];": "Measurement",
    "for int i in [1:0] {\n  ▸measure q -> c;\n}": "Measurement",
    "▸reset q;": "Reset",
    "▸if (c == 1) x q;": "Classical control ('if')",
    "▸while (true) {}": "Classical control ('while')",
    "▸switch (1) { case 1 {} }": "Classical control ('switch')",
    "for int i in [0:1] { ▸break; }": "Classical control ('break')",
    "▸def f(qubit a) { x a; }": "A subroutine ('def')",
    "▸extern f(int) -> int;": "A subroutine ('extern')",
    "▸defcal x $0 {}": "Calibration ('defcal')",
    "▸delay[10ns] q;": "Timing ('delay')",
    "▸box[10] { x q; }": "Timing",
    "box[▸10ns] { x q; }": "Timing",
    "▸output bit c;": "An output variable",
    "▸#pragma noise\n": "A pragma",
    "▸@reversible\nx q;": "An annotation",
    '▸include "qelib1.inc";': "The include of 'qelib1.inc' is not supported",
    "OPENQASM ▸2.0;": "Convert it with Qiskit",
    "rx(x[0] ▸^ 2) q;": "A power is written with '**'",
    "rx(▸2im) q;": "'2im' cannot be read as a real number",
    "▸cnx q[0], q[1];": "The gate 'cnx' is not defined. Did you mean 'cx'",
    "float theta = 1; rx(▸thet) q;": "The name 'thet' is not defined. Did you mean 'theta'?",
    "rx(▸arcos(x[0])) q;": "The function 'arcos' is not defined. Did you mean 'arccos'",
    "gate g a { ▸g a; }": "The gate 'g' is not defined",
    "gate g a { rx(▸t) a; }": "The name 't' is not defined",
    "gate g a { cx a, ▸q[0]; }": "'q' cannot be used here",
    "for int i in [0:1] {} x q[▸i];": "The name 'i' is not defined",
    "▸cx q[1], q[-3];": "The same qubit is given to this gate more than once",
    "▸cx q[0], q;": "The same qubit",
    "let a = q ▸++ q[0];": "is repeated",
    "x ▸q[4];": "The index 4 is out of range for 'q', whose size is 4",
    "x ▸q[0:4];": "The index 4 is out of range",
    "x ▸q[2:1];": "is empty",
    "for int i in [0:3] {\n  rx(▸x[i]) q[i];\n}": "The index 3 is out of range for 'x', whose size is 3",
    "x ▸q[0.5];": "An index must be a whole number",
    "x ▸q[0, 0];": "'q' has 1 dimension",
    "x ▸q[x[0]];": "An index must be known in advance",
    "for int i in [0▸:x[0]] {}": "must be known in advance",
    "for int i in [0▸:0:1] {}": "cannot be 0",
    "▸for int i in [0:] {}": "needs both a start and an end",
    "▸rx q;": "'rx' takes 1 angle, and is given 0",
    "▸cx q[0];": "'cx' takes 2 qubits, and is given 1",
    "ctrl(2) @ ▸x q[0], q[1];": "'x' takes 3 qubits with its controls, and is given 2",
    "ctrl(0) @ ▸x q[0];": "The number of controls",
    "rx(▸sin(1, 2)) q;": "'sin' takes 1 argument",
    "▸cx q[0:1], q[1:3];": "differ in size",
    "pow(0.5) @ ▸x q;": "The exponent of 'pow' must be a whole number",
    "pow(x[0]) @ ▸x q;": "must be known in advance",
    "rx(▸arccos(1.5)) q;": "arccos(1.5), which is not a finite number",
    "rx(x[0] + 1.0 ▸/ 0) q;": "not a finite number",
    "rx(1 ▸% 0) q;": "division by zero",
    "rx(▸1e999) q;": "too large",
    "gate g(t) a { rx(▸log(t)) a; }\ng(1) q;\ng(0) q;": "This gate is reached from line 7.",
    "▸rx(x) q;": "A number is needed here",
    "▸h x;": "Qubits are needed here",
    "float t; rx(▸t) q;": "'t' has no value",
    "▸int[4] n = 8;": "8 does not fit",
    "▸uint n = -1;": "-1 does not fit",
    "▸int n = x[0];": "Truncate it with int(...)",
    "▸array[float, 2, 2] w = {{1, 2}, {3}};": "'w' needs 2 by 2 values",
    "const int n = 1; ▸n = 2;": "'n' cannot be assigned to",
    "▸x[0] = 1;": "Assignment to a part of an array",
    "▸qubit x;": "'x' is already declared",
    "gate g(a) ▸a {}": "'a' is already declared",
    "▸gate h a { x a; }": "The gate 'h' is already defined",
    "x ▸$0;": "cannot be mixed",
    "for int i in [0:1] { ▸qubit r; }": "'qubit' cannot be used inside",
    "h q[0]\n▸h q[1];": "Expected ';' or ',', but found 'h'",
    "h q[0]\n  ▸h q[1];": "The statement before this line may lack its ';'",
    "qubit ▸r[3];": "as in 'qubit[4] q;'",
    "input float ▸y[4];": "as in 'input array[float[64], 4] x;'",
    "input float[4] y; ry(▸y[0]) q;": "the 4 is a number of bits",
    "for i in range▸(3) { h q; }": "as in 'for int i in [0:3]'",
    "rx(np▸.pi / 2) q;": "without a module",
    "▸CNOT q[0], q[1];": "CNOT is called 'cx'",
    "rx(1 +▸) q;": "Expected a number or an expression, but found ')'",
    "for int i in [0:1] { x q;▸\n": "Expected a statement or '}', but found the end of the program",
    "x q; ▸/* x q;": "never closed",
    "x q; ▸\x1b[2J": "found '\\x1b'",
    "// ▸\ud800": "not valid Unicode",
}


@pytest.mark.parametrize(("body", "part"), REFUSED.items(), ids=[ascii(body) for body in REFUSED])
def test_a_fault_is_named_with_its_line_and_column(body, part):
    before = (HEAD + body).partition("▸")[0].split("\n")
    with pytest.raises(SpecError) as refusal:
        gates(body.replace("▸", ""))
    assert str(refusal.value).startswith(f"line {len(before)}, column {len(before[-1]) + 1}: ")
    assert part in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "part"),
    [
        ("", "no qubits"),
        (b"qubit q;", "must be text"),
        ([], "must be text"),
        ("maps/ring.qasm", "qasmUri"),
        ("//" + "é" * (8 << 20), "limit of 16 MiB"),
    ],
    ids=["empty", "bytes", "list", "file", "long"],
)
def test_what_is_no_program_is_refused(text, part):
    with pytest.raises(SpecError, match=part):
        qdp.Circuit.from_qasm(text)


def chain(leaf, step, levels):
    """Gates of which each is defined by the one before."""
    steps = "".join(f"gate g{k + 1}(t) a {{ {step.replace('#', f'g{k}')} }}" for k in range(levels))
    return f"gate g0(t) a {{ {leaf} }} {steps} g{levels}(2) q[0];"


#: Running a statement with `x[3]` would be another fault, so the message shows that the limit was seen ahead.
HUGE = {
    "an empty loop": ("for int i in [0:10**12] {}", "steps"),
    "a loop beyond any integer": ("for int i in [-10**30:10**30] {}", "steps"),
    "nested loops": ("for int i in [0:999]" * 4 + "rx(x[3]) q;", "gates"),
    "nested empty loops": ("for int i in [0:999]" * 4 + "{ float t = x[3]; }", "steps"),
    "bounds that grow": ("for int i in [0:9999] for int j in [0:i] for int k in [0:j] rx(x[3]) q;", "gates"),
    "bounds that move": (
        "for int i0 in [0:1]" + "".join(f"for int i{k + 1} in [i{k}:i{k} + 1]" for k in range(40)) + "float t = x[3];",
        "steps",
    ),
    "a counter": ("int n = 1; for int i in [0:39] { for int j in [1:n] rx(x[3]) q; n *= 2; }", "gates"),
    "powers that grow": ("for int i in [0:39] pow(2 ** i) @ rx(x[3]) q;", "gates"),
    "gates that double": (chain("rx(x[3]) a;", "#(t) a; #(t / 2) a;", 60), "gates"),
    "empty gates that double": (chain("", "#(t) a; #(t) a;", 60), "steps"),
    "powers that double": (chain("x a;", "pow(t) @ #(t) a;", 60), "gates"),
    "a power": ("pow(-10**12) @ x q[0];", "gates"),
    "a power of nothing": ("gate g a {} pow(10**12) @ g q[0];", "steps"),
    "one gate too many": ("x q[0]; pow(250000) @ x q[0];", "gates"),
    "a register": ("qubit[10**12] r;", "qubits"),
    "controls": ("ctrl(10**12) @ x q;", "10,000"),
    "an array": ("array[float, 10**6, 10**6] w;", "elements"),
    "inputs": ("input array[float, 999998] y;", "features"),
    "brackets": ("rx(" + "(" * 10**6, "levels"),
    "blocks": ("{" * 10**6, "levels"),
    "signs": ("rx(" + "-" * 10**6 + "1) q;", "levels"),
    "a tower": ("rx(" + "1**" * 10**6 + "1) q;", "levels"),
    "loops": ("for int i in [0:0]" * 101 + "x q;", "levels"),
    "definitions": (chain("x a;", "#(t) a;", 5000), "levels"),
}  # fmt: skip


@pytest.mark.parametrize(("body", "what"), HUGE.values(), ids=HUGE)
def test_a_huge_program_is_refused_before_it_is_run(body, what):
    with pytest.raises(SpecError, match=rf"^line 5, column \d+: .*limit of .*{what}"):
        gates(body)


@pytest.mark.parametrize(
    "number", ["10**10**10", "1 << 10**12", "9" * 400, "9" * 10**5, "2**1000 * 2**1000"], ids=len
)
def test_a_huge_integer_is_refused(number):
    with pytest.raises(SpecError, match=r"^line 5, column \d+: .*(too large|cannot be read)"):
        gates(f"rx({number}) q;")


def test_programs_at_the_limits_load():
    assert len(gates(f"pow({limits.MAX_GATES}) @ x q[0];")) == limits.MAX_GATES
    assert len(gates(chain("x a;", "inv @ #(t) a;", limits.MAX_NESTING - 1))) == 1
    assert len(gates("for int i in [0:0] {" * 99 + "x q;" + "}" * 99)) == 4
    assert len(gates("for int i in [0:99] for int j in [i + 1:99] x q[0];")) == 4950
    wide = read("input array[float, 1000, 1000] x; qubit[10000] q; rx(x[-1, -1]) q[-1];")
    assert (wide.qubits, wide.features) == (limits.MAX_QUBITS, limits.MAX_FEATURES)


@pytest.mark.parametrize(
    ("limit", "body", "what"),
    [
        ("MAX_GATES", "for int i in [0:299] h q;", "gates"),
        ("MAX_STEPS", "gate g a {} for int i in [0:19] g q;", "steps"),
        ("MAX_OPERATIONS", "float t = x[0]; for int i in [0:599] t = t * t + t;", "operations"),
    ],
)
def test_work_that_is_not_counted_ahead_is_counted_as_it_is_done(monkeypatch, limit, body, what):
    monkeypatch.setattr(limits, limit, 1000)
    with pytest.raises(SpecError, match=rf"^line 5, column \d+: .*limit of 1,000 {what}"):
        gates(body)
