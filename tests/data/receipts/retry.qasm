OPENQASM 3.0;
include "stdgates.inc";
qubit[2] q;
bit done;
bit[2] c;
while (!done) {
  reset q[0];
  ry(1.9) q[0];
  crx(0.8) q[0], q[1];
  done = measure q[0];
}
c[0] = measure q[1];
if (c[0]) h q[0];
c[1] = measure q[0];
