#include "compiler/Dialect/VIR/IR/VIR.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;

namespace tilewire::vir {

static ModuleOp moduleAround(OpBuilder &builder) {
  return builder.getBlock()->getParent()->getParentOfType<ModuleOp>();
}

Value createCall(OpBuilder &builder, Location loc, StringRef symbol, Type result,
                 ValueRange arguments, bool variadic) {
  Operation *call = nullptr;
  if (symbol.starts_with("llvm.")) {
    StringAttr name = builder.getStringAttr(symbol);
    call = result ? LLVM::CallIntrinsicOp::create(builder, loc, result, name, arguments)
                  : LLVM::CallIntrinsicOp::create(builder, loc, name, arguments);
  } else {
    SmallVector<Type> parameters(arguments.take_front(variadic ? 1 : arguments.size()).getTypes());
    auto type = LLVM::LLVMFunctionType::get(result ? result : builder.getType<LLVM::LLVMVoidType>(),
                                            parameters, variadic);
    if (ModuleOp module = moduleAround(builder); !module.lookupSymbol(symbol)) {
      auto atTop = OpBuilder::atBlockBegin(module.getBody());
      LLVM::LLVMFuncOp::create(atTop, loc, symbol, type);
    }
    call = LLVM::CallOp::create(builder, loc, type, symbol, arguments);
  }
  return result ? call->getResult(0) : Value();
}

Value createString(OpBuilder &builder, Location loc, StringRef text) {
  std::string name = "text." + llvm::utohexstr(llvm::xxh3_64bits(text));
  if (ModuleOp module = moduleAround(builder); !module.lookupSymbol(name)) {
    auto atTop = OpBuilder::atBlockBegin(module.getBody());
    LLVM::GlobalOp::create(atTop, loc,
                           LLVM::LLVMArrayType::get(builder.getI8Type(), text.size() + 1),
                           /*isConstant=*/true, LLVM::Linkage::Private, name,
                           builder.getStringAttr(text.str() + '\0'));
  }
  return LLVM::AddressOfOp::create(builder, loc, builder.getType<LLVM::LLVMPointerType>(), name);
}

} // namespace tilewire::vir
