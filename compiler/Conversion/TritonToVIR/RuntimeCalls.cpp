#include "compiler/Conversion/TritonToVIR/Lowering.h"

#include "compiler/Dialect/VIR/IR/VIR.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace tilewire {

void callYield(ScalarBuilder &builder) {
  vir::createCall(builder, builder.getLoc(), "tilewire_program_yield", {}, {});
}

Value callClock(ScalarBuilder &builder) {
  return vir::createCall(builder, builder.getLoc(), "tilewire_program_clock", builder.getI64Type(),
                         {});
}

static void callWithFormat(ScalarBuilder &builder, StringRef symbol, StringRef format,
                           ValueRange arguments) {
  SmallVector<Value> all = {vir::createString(builder, builder.getLoc(), format)};
  llvm::append_range(all, arguments);
  vir::createCall(builder, builder.getLoc(), symbol, {}, all, /*variadic=*/true);
}

void callPrint(ScalarBuilder &builder, StringRef format, ValueRange arguments) {
  callWithFormat(builder, "tilewire_program_print", format, arguments);
}

void callFail(ScalarBuilder &builder, StringRef format) {
  callWithFormat(builder, "tilewire_program_fail", format, {});
}

std::string escapeFormat(StringRef text) { return llvm::join(llvm::split(text, '%'), "%%"); }

} // namespace tilewire
