OPENQASM 3.0;
include "stdgates.inc";
qubit[3] q;
bit[3] first;
bit[3] last;
h q;
first = measure q;
if (first[0]) { x q[1]; }
ry(0.9) q;
last = measure q;
