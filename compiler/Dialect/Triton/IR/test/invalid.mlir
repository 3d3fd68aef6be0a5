// RUN: tilewire-opt --split-input-file --verify-diagnostics %s

tt.func @range() {
  // expected-error @+1 {{expected the shape [8], found 'tensor<16xi32>'}}
  %0 = tt.make_range {start = 0 : i32, end = 8 : i32} : tensor<16xi32>
  tt.return
}

// -----

tt.func @broadcast(%x: tensor<2x4xf32>) {
  // expected-error @+1 {{expected the shape [2, 4], found 'tensor<8x4xf32>'}}
  %0 = tt.broadcast %x : tensor<2x4xf32> -> tensor<8x4xf32>
  tt.return
}

// -----

tt.func @transpose(%x: tensor<2x4xf32>) {
  // expected-error @+1 {{expected a permutation of the dimensions, found [1, 1]}}
  %0 = tt.trans %x {order = array<i32: 1, 1>} : tensor<2x4xf32> -> tensor<4x4xf32>
  tt.return
}

// -----

tt.func @dot(%a: tensor<4x8xf32>, %b: tensor<4x4xf32>) {
  // expected-error @+1 {{expected the shape [8, 4], found 'tensor<4x4xf32>'}}
  %0 = tt.dot %a, %b, %b : tensor<4x8xf32> * tensor<4x4xf32> -> tensor<4x4xf32>
  tt.return
}

// -----

tt.func @axis(%x: tensor<4xf32>) {
  // expected-error @+1 {{expected an axis below 1, found 1}}
  %0 = "tt.reduce"(%x) <{axis = 1 : i32}> ({
  ^bb0(%a: f32, %b: f32):
    tt.reduce.return %a : f32
  }) : (tensor<4xf32>) -> f32
  tt.return
}

// -----

tt.func @ordering(%p: !tt.ptr<i32>, %x: i32) {
  // expected-error @+1 {{one of relaxed, acquire, release, acq_rel}}
  %0 = tt.atomic_rmw add, eventually, gpu, %p, %x : (!tt.ptr<i32>, i32) -> i32
  tt.return
}

// -----

// expected-error @+1 {{block pointers and tensor descriptors must be rewritten}}
tt.func @block_pointer(%p: !tt.ptr<tensor<4xf32>>) {
  tt.return
}
