OPENQASM 3.0;
include "stdgates.inc";
gate matrix(p0, p1, p2, p3) a { U(p0, p1, p2) a; gphase(p3); }
qubit[2] q;
bit[1] c;
@samebits.dynamic
int v0;
h q[0];
@samebits.matrix 0.0 0.0 0.0 1.0 1.0 0.0 0.0 0.0
ctrl(1) @ matrix(3.141592653589793, 0.0, -1.5707963267948966, 0.0) q[0], q[1];
c[0] = measure q[0];
v0 = 0;
while (v0 < 2) {
  rx(0.5 * v0) q[1];
  v0 = v0 + 1;
}
