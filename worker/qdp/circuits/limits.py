"""How large a circuit may be. Every reader refuses what goes beyond these limits."""

MAX_QUBITS = 10_000
MAX_FEATURES = 1_000_000
#: The most gates, once loops, definitions and powers are written out.
MAX_GATES = 250_000
#: The most operations in all the angles together.
MAX_OPERATIONS = 1_000_000
#: The most levels of brackets, of loops, and of gates that are defined by other gates.
MAX_NESTING = 100

#: The largest size of an OpenQASM program in UTF-8.
MAX_QASM_BYTES = 16 << 20
#: The most steps that writing out an OpenQASM program may take. A number, a name or an operator takes a step
#: each time that it is evaluated, and a statement or a round of a loop takes `STATEMENT_STEPS` more.
MAX_STEPS = 20_000_000
STATEMENT_STEPS = 10
#: The most steps that may be spent on counting a loop's work in advance, when its rounds differ in length.
MAX_COUNTING_STEPS = 500_000
