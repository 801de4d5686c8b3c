builtin.module {
  func.func @main(%0: tensor<16xi64>, %1: tensor<16xi64>, %2: tensor<32xf64>) -> tensor<4x2xi32> {
    %3 = circuit.basis {index = 0 : i64} : () -> tensor<4x2xi32>
    %4 = circuit.matrices %0, %1, %2 : (tensor<16xi64>, tensor<16xi64>, tensor<32xf64>) -> tensor<16x8xf64>
    %5 = circuit.apply %3, %4 {gates = #circuit.table<"17a73c4fe9b78742", 2 gates>} : (tensor<4x2xi32>, tensor<16x8xf64>) -> tensor<4x2xi32>
    func.return %5 : tensor<4x2xi32>
  }
}
// data 17a73c4fe9b78742 eJxjYoACRijNwsjACAAAXwAK
