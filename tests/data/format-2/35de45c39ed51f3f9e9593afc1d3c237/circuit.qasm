OPENQASM 3.0;
include "stdgates.inc";
input float[64] a;
qubit[40] q;
ry(a) q[0];
for int i in [0:38] { cx q[i], q[i + 1]; }
