// RUN: tilewire-opt --vir-check-supported --split-input-file --verify-diagnostics %s

func.func @plain() {
  // expected-error @+1 {{expected to be inside a function with the attribute `vir.kernel`}}
  %id = vir.program_id 0
  return
}

// -----

// expected-error @+1 {{a kernel has a body, takes numbers and `!llvm.ptr`, and returns nothing}}
func.func @kernel(%m: memref<?xf32>) attributes {vir.kernel} {
  return
}

// -----

func.func @wide(%n: index) {
  vir.set_vl %n : index {
    // expected-error @+1 {{is not supported here}}
    %i = vir.iota : !vir.vec<?xi128>
    vector.yield
  }
  return
}
