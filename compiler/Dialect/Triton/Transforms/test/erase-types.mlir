// RUN: tilewire-opt --tt-erase-types %s | FileCheck %s

// CHECK: @kernel(%[[P:.*]]: !llvm.ptr, %[[I:.*]]: i64)
// CHECK-NEXT: %[[BASE:.*]] = llvm.ptrtoint %[[P]]
// CHECK-NEXT: %[[TWO:.*]] = arith.constant 2 : i64
// CHECK-NEXT: %[[BYTES:.*]] = arith.muli %[[I]], %[[TWO]]
// CHECK-NEXT: %[[ADDRESS:.*]] = arith.addi %[[BASE]], %[[BYTES]]
// CHECK-NEXT: %[[AT:.*]] = tt.int_to_ptr %[[ADDRESS]]
// CHECK-NEXT: tt.load %[[AT]] : !tt.ptr<i16>
tt.func public @kernel(%p: !tt.ptr<bf16>, %i: i64) {
  %at = tt.addptr %p, %i : !tt.ptr<bf16>, i64
  %x = tt.load %at : !tt.ptr<bf16>
  tt.return
}
