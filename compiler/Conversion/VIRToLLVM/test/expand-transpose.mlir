// RUN: tilewire-opt --vir-expand-transpose=unit=sse %s | FileCheck %s --check-prefix=SSE
// RUN: tilewire-opt --vir-expand-transpose=unit=rvv %s | FileCheck %s --check-prefix=RVV

// SSE-COUNT-2: llvm.load {{.*}} -> vector<2xf64>
// SSE: shuffle{{.*}} [0, 2]
// SSE: shuffle{{.*}} [1, 3]
// SSE-COUNT-2: llvm.store

// RVV: vir.set_vl
// RVV-NEXT: %[[COLUMN:.*]] = vir.load %{{.*}}[] stride %arg2
// RVV-NEXT: vir.store %[[COLUMN]], %{{.*}}[] :
func.func @transpose(%from: !llvm.ptr, %to: !llvm.ptr, %stride: index) {
  vir.transpose %from stride %stride to %to stride %stride : 2 by 2 of f64
  return
}
