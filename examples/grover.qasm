// Grover's search for 101101 among 64 items.
OPENQASM 3.0;
include "stdgates.inc";

qubit[6] q;
bit[6] found;

h q;
for int round in [1:6] {
    // Flip the sign of the item that is sought.
    negctrl(2) @ ctrl(3) @ z q[1], q[4], q[0], q[2], q[3], q[5];
    // Reflect about the mean.
    h q;
    x q;
    ctrl(5) @ z q[0], q[1], q[2], q[3], q[4], q[5];
    x q;
    h q;
}
found = measure q;
