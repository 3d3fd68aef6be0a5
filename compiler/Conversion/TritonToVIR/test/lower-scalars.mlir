// RUN: tilewire-opt --tt-lower-scalars %s | FileCheck %s

// CHECK: func.func @kernel(%[[ADDRESS:.*]]: i64) attributes {vir.kernel}
// CHECK-NEXT: %[[ID:.*]] = vir.program_id 1
// CHECK-NEXT: %[[AT:.*]] = llvm.inttoptr %[[ADDRESS]]
// CHECK-NEXT: llvm.cmpxchg %[[AT]], %[[ID]], %[[ID]] acquire acquire
// CHECK-NEXT: llvm.call @tilewire_program_yield()
// CHECK-NEXT: return
tt.func public @kernel(%address: i64) {
  %id = tt.get_program_id y : i32
  %at = tt.int_to_ptr %address : i64 -> !tt.ptr<i32>
  %old = tt.atomic_cas acquire, gpu, %at, %id, %id : (!tt.ptr<i32>, i32, i32) -> i32
  tt.yield_program
  tt.return
}
