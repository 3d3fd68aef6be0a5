// RUN: tilewire-opt --split-input-file --verify-diagnostics %s

func.func @outside() {
  // expected-error @+1 {{expected to be inside `vir.set_vl`}}
  %0 = vir.iota : !vir.vec<?xi32>
  return
}

// -----

func.func @nested(%n: index) {
  vir.set_vl %n : index {
    // expected-error @+1 {{expected not to be inside another `vir.set_vl`}}
    vir.set_vl %n : index {
      vector.yield
    }
    vector.yield
  }
  return
}

// -----

func.func @element(%n: index, %m: memref<?xf32>) {
  vir.set_vl %n : index {
    // expected-error @+1 {{expected a vector of 'f32', found '!vir.vec<?xi32>'}}
    %0 = vir.load %m[%n] : memref<?xf32> -> !vir.vec<?xi32>
    vector.yield
  }
  return
}

// -----

func.func @kind(%n: index, %start: i32) {
  vir.set_vl %n : index {
    %0 = vir.iota : !vir.vec<?xi32>
    // expected-error @+1 {{has no kind "maxnum" for 'i32'}}
    %1 = vir.reduce %0, %start {kind = "maxnum"} : !vir.vec<?xi32>, i32 -> i32
    vector.yield
  }
  return
}

// -----

// expected-error @+1 {{whose last dimension alone is `?`}}
func.func private @fixed(!vir.vec<4xf32>)
