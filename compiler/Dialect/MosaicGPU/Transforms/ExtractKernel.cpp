// Finds a module's kernel, its parameters and its grid, and leaves them as one `func.func`.

#include "compiler/Dialect/MosaicGPU/Transforms/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;

namespace tilewire::mosaic {
namespace {

constexpr int64_t kMaxParameters = 1024;

struct Sizes {
  std::array<int64_t, 3> grid{1, 1, 1}, cluster{1, 1, 1}, block{kThreads, 1, 1};
  std::optional<int64_t> sharedBytes;
};

// JAX passes an array of pointers, and marks the memref that it makes of each.
std::optional<int64_t> parameterIndex(Operation *op) {
  const auto index = op->getAttrOfType<IntegerAttr>("mosaic_gpu.from_kernel_arg_idx");
  if (!index || !op->hasAttr("mosaic_gpu.original_kernel_arg") || op->getNumResults() != 1)
    return std::nullopt;
  return index.getValue().getLimitedValue(kMaxParameters);
}

// Which of the array's pointers an `llvm.load` reads.
std::optional<int64_t> pointerIndex(Operation *op, Value array) {
  auto load = dyn_cast<LLVM::LoadOp>(op);
  if (!load || load.getType() != array.getType())
    return std::nullopt;
  if (load.getAddr() == array)
    return 0;
  auto step = load.getAddr().getDefiningOp<LLVM::GEPOp>();
  if (!step || step.getBase() != array || step.getElemType() != array.getType() ||
      !step.getDynamicIndices().empty() || step.getRawConstantIndices().size() != 1)
    return std::nullopt;
  return step.getRawConstantIndices()[0];
}

// Where JAX takes a memref apart to reach a peer, folding leaves the pointer that it was made of.
void adoptJaxPointers(Block &body, unsigned first) {
  for (Operation &op : body) {
    const int64_t index = pointerIndex(&op, body.getArgument(1)).value_or(-1);
    if (index < 0 || first + index >= body.getNumArguments() ||
        !isa<MemRefType>(body.getArgument(first + index).getType()))
      continue;
    OpBuilder builder(&op);
    op.replaceAllUsesWith(UnrealizedConversionCastOp::create(
        builder, op.getLoc(), op.getResultTypes(), body.getArgument(first + index)));
  }
}

// A parameter that the kernel does not use leaves no trace in JAX's module, so `from_pallas` lists
// them all in an attribute.
void adoptJaxParameters(Block &body, ArrayAttr listed) {
  const unsigned first = body.getNumArguments();
  const Location location = body.getParentOp()->getLoc();
  const Type unknown = NoneType::get(location.getContext());
  for (const Attribute entry : listed ? listed.getValue() : ArrayRef<Attribute>())
    body.addArgument(isa<TypeAttr>(entry) ? cast<TypeAttr>(entry).getValue() : unknown, location);
  for (Operation &op : body) {
    const std::optional<int64_t> index = parameterIndex(&op);
    if (!index)
      continue;
    while (body.getNumArguments() <= first + *index)
      body.addArgument(unknown, location);
    Value parameter = body.getArgument(first + *index);
    parameter.setType(op.getResult(0).getType());
    op.getResult(0).replaceAllUsesWith(parameter);
  }
  adoptJaxPointers(body, first);
}

LogicalResult readSizes(gpu::LaunchOp launch, gpu::KernelDim3 values,
                        std::array<int64_t, 3> &sizes) {
  for (auto [value, size] : llvm::zip(std::array{values.x, values.y, values.z}, sizes)) {
    const std::optional<int64_t> constant = getConstantIntValue(value);
    if (!constant)
      return launch.emitOpError("needs constant sizes");
    size = *constant;
  }
  return success();
}

template <typename Query>
void replaceIds(OpBuilder &builder, gpu::KernelDim3 ids) {
  for (auto [index, id] : llvm::enumerate(std::array{ids.x, ids.y, ids.z}))
    id.replaceAllUsesWith(Query::create(builder, id.getLoc(), static_cast<gpu::Dimension>(index)));
}

// What the host computes for the launch has no effects, so every thread can compute it again.
LogicalResult dissolveLaunch(gpu::LaunchOp launch, Block &body, Sizes &sizes) {
  if (launch->getBlock() != &body || !launch.getBody().hasOneBlock())
    return launch.emitOpError("must be at the top of its function, and hold one block");
  if (launch.getNumWorkgroupAttributions() + launch.getNumPrivateAttributions() != 0)
    return launch.emitOpError("cannot have attributions. Use `slice_smem` or `alloc_smem`.");
  for (Operation &op : body)
    if (&op != launch && !op.hasTrait<OpTrait::IsTerminator>() && !wouldOpBeTriviallyDead(&op))
      return op.emitOpError("has effects outside the kernel's `gpu.launch`");
  if (failed(readSizes(launch, launch.getGridSizeOperandValues(), sizes.grid)) ||
      failed(readSizes(launch, launch.getBlockSizeOperandValues(), sizes.block)) ||
      (launch.hasClusterSize() &&
       failed(readSizes(launch, *launch.getClusterSizeOperandValues(), sizes.cluster))))
    return failure();
  if (const Value bytes = launch.getDynamicSharedMemorySize()) {
    const std::optional<int64_t> constant = getConstantIntValue(bytes);
    if (!constant)
      return launch.emitOpError("needs a constant amount of shared memory");
    sizes.sharedBytes = static_cast<uint32_t>(*constant);
  }
  if (!launch->use_empty())
    return launch.emitOpError("cannot pass its token on");

  OpBuilder builder(launch);
  replaceIds<gpu::BlockIdOp>(builder, launch.getBlockIds());
  replaceIds<gpu::ThreadIdOp>(builder, launch.getThreadIds());
  replaceIds<gpu::GridDimOp>(builder, launch.getGridSize());
  replaceIds<gpu::BlockDimOp>(builder, launch.getBlockSize());
  if (launch.hasClusterSize()) {
    replaceIds<gpu::ClusterIdOp>(builder, *launch.getClusterIds());
    replaceIds<gpu::ClusterDimBlocksOp>(builder, *launch.getClusterSize());
  }
  Block &inside = launch.getBody().front();
  inside.back().erase();
  body.getOperations().splice(launch->getIterator(), inside.getOperations());
  launch.erase();
  return success();
}

void readKnownSizes(Operation *function, StringRef name, std::array<int64_t, 3> &sizes) {
  for (const std::string &key : {name.str(), ("gpu." + name).str()})
    if (const auto known = function->getAttrOfType<DenseI32ArrayAttr>(key);
        known && known.size() == 3)
      llvm::copy(known.asArrayRef(), sizes.begin());
}

LogicalResult verifyParameters(FunctionOpInterface function) {
  if (function.front().getNumArguments() > kMaxParameters)
    return function->emitError("a kernel has at most 1024 parameters");
  for (const BlockArgument parameter : function.front().getArguments()) {
    const auto type = dyn_cast<MemRefType>(parameter.getType());
    const bool isArray = spaceOf(parameter.getType()) == Space::Global && type.hasStaticShape() &&
                         type.getLayout().isIdentity();
    if (!isArray && !(isa<NoneType>(parameter.getType()) && parameter.use_empty()))
      return function->emitError()
             << "parameter " << parameter.getArgNumber() << " is " << parameter.getType()
             << ", but a kernel takes only row-major memrefs of static shape in GMEM";
  }
  return success();
}

// The dialect's verifier leaves this open, as jaxlib's does.
LogicalResult verifyRegionArguments(Operation *op) {
  if (!isa<CustomPrimitiveOp, WarpMapOp>(op) ||
      llvm::equal(op->getOperandTypes(), op->getRegion(0).getArgumentTypes()))
    return success();
  return op->emitOpError("needs a block whose arguments have the types of its operands");
}

FailureOr<FunctionOpInterface> findFunction(ModuleOp module, gpu::LaunchOp &launch) {
  SmallVector<gpu::LaunchOp> launches;
  SmallVector<FunctionOpInterface> functions;
  module.walk([&](gpu::LaunchOp each) { launches.push_back(each); });
  module.walk([&](FunctionOpInterface each) {
    if (!each.isExternal() && (launches.empty() || each->isAncestor(launches[0])))
      functions.push_back(each);
  });
  if (launches.size() > 1 || functions.size() != 1)
    return module.emitError("a module must hold one `gpu.launch`, or else one function");
  if (functions[0].getNumResults() != 0 || !functions[0].getFunctionBody().hasOneBlock())
    return functions[0].emitError("a kernel's function has one block and no results");
  launch = launches.empty() ? nullptr : launches[0];
  return functions[0];
}

LogicalResult extractKernel(ModuleOp module) {
  // The passes trust what they record, so none of it may come from the module's author.
  module.walk(removeAnnotations);
  gpu::LaunchOp launch;
  FailureOr<FunctionOpInterface> function = findFunction(module, launch);
  if (failed(function))
    return failure();
  Block &body = function->front();
  const Location location = launch ? launch.getLoc() : function->getLoc();

  const bool isFromJax = launch && body.getNumArguments() == 2 &&
                         llvm::none_of(body.getArgumentTypes(), llvm::IsaPred<MemRefType>);
  const auto listed = module->getAttrOfType<ArrayAttr>("tilewire.parameters");
  if (isFromJax)
    adoptJaxParameters(body, listed);
  Sizes sizes;
  readKnownSizes(*function, "known_grid_size", sizes.grid);
  readKnownSizes(*function, "known_cluster_size", sizes.cluster);
  readKnownSizes(*function, "known_block_size", sizes.block);
  Operation *beforeLaunch = launch ? launch->getPrevNode() : nullptr;
  if (launch && failed(dissolveLaunch(launch, body, sizes)))
    return failure();
  body.back().erase();
  while (beforeLaunch != nullptr)
    if (Operation *op = std::exchange(beforeLaunch, beforeLaunch->getPrevNode()); op->use_empty())
      op->erase();

  if (isFromJax) {
    if (!body.getArgument(0).use_empty() || !body.getArgument(1).use_empty())
      return emitError(location) << "the kernel reads its array of pointers in a way that is not "
                                    "supported, such as for XLA's collective metadata";
    body.eraseArguments(0, 2);
  }
  ImplicitLocOpBuilder builder(function->getLoc(), *function);
  const auto described = LaunchAttr::getChecked(
      [&] { return emitError(location); }, module.getContext(),
      builder.getDenseI64ArrayAttr(sizes.grid), builder.getDenseI64ArrayAttr(sizes.cluster),
      builder.getDenseI64ArrayAttr(sizes.block), sizes.sharedBytes, isFromJax && !listed);
  if (!described || failed(verifyParameters(*function)))
    return failure();

  auto kernel = func::FuncOp::create(builder, function->getName(),
                                     builder.getFunctionType(body.getArgumentTypes(), {}));
  kernel->setAttr(kLaunchAttr, described);
  kernel.getBody().takeBody(function->getFunctionBody());
  function->erase();
  builder.setInsertionPointToEnd(&body);
  func::ReturnOp::create(builder);
  return Kernel(kernel).forEachOp(verifyRegionArguments);
}

} // namespace

#define GEN_PASS_DEF_EXTRACTKERNEL
#include "compiler/Dialect/MosaicGPU/Transforms/Passes.h.inc"

struct ExtractKernel : impl::ExtractKernelBase<ExtractKernel> {
  void runOnOperation() override {
    if (failed(extractKernel(getOperation())))
      signalPassFailure();
  }
};

} // namespace tilewire::mosaic
