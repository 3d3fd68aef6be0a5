// Finds a module's kernel, its parameters and its grid.

#include "compiler/Target/Mosaic/Kernel.h"

#include "compiler/Dialect/MosaicGPU/MosaicGPU.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace tilewire::mosaic {
namespace {

constexpr int64_t kMaxParameters = 1024, kMaxThreads = 1024, kMaxClusterBlocks = 16;

// JAX passes an array of pointers, and marks the memref that it makes of each.
std::optional<int64_t> parameterIndex(Operation *op) {
  const auto index = op->getAttrOfType<IntegerAttr>("mosaic_gpu.from_kernel_arg_idx");
  if (!index || !op->hasAttr("mosaic_gpu.original_kernel_arg") || op->getNumResults() != 1)
    return std::nullopt;
  return index.getValue().getLimitedValue(kMaxParameters);
}

// Which of the array's pointers an `llvm.load` reads.
std::optional<int64_t> pointerIndex(Operation *op, Value array) {
  if (op->getName().getStringRef() != "llvm.load" || op->getResult(0).getType() != array.getType())
    return std::nullopt;
  if (op->getOperand(0) == array)
    return 0;
  Operation *step = op->getOperand(0).getDefiningOp();
  if (step == nullptr || step->getNumOperands() != 1 || step->getOperand(0) != array ||
      step->getAttr("elem_type") != TypeAttr::get(array.getType()))
    return std::nullopt;
  const auto indices = step->getAttrOfType<DenseI32ArrayAttr>("rawConstantIndices");
  return indices && indices.size() == 1 ? std::optional(indices[0]) : std::nullopt;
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
void adoptJaxParameters(Kernel &kernel) {
  Block &body = *kernel.body;
  const unsigned first = body.getNumArguments();
  const Location location = kernel.function->getLoc();
  const Type unknown = NoneType::get(location.getContext());
  const auto listed = kernel.module->getAttrOfType<ArrayAttr>("tilewire.parameters");
  kernel.isOpenEnded = !listed;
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
    APInt constant;
    if (!matchPattern(value, m_ConstantInt(&constant)))
      return launch.emitOpError("needs constant sizes");
    size = constant.getSExtValue();
  }
  return success();
}

template <typename Query>
void replaceIds(OpBuilder &builder, gpu::KernelDim3 ids) {
  for (auto [index, id] : llvm::enumerate(std::array{ids.x, ids.y, ids.z}))
    id.replaceAllUsesWith(Query::create(builder, id.getLoc(), static_cast<gpu::Dimension>(index)));
}

// What the host computes for the launch has no effects, so every thread can compute it again.
LogicalResult dissolveLaunch(Kernel &kernel, gpu::LaunchOp launch) {
  if (launch->getBlock() != kernel.body || !launch.getBody().hasOneBlock())
    return launch.emitOpError("must be at the top of its function, and hold one block");
  if (launch.getNumWorkgroupAttributions() + launch.getNumPrivateAttributions() != 0)
    return launch.emitOpError("cannot have attributions. Use `slice_smem` or `alloc_smem`.");
  for (Operation &op : *kernel.body)
    if (&op != launch && !op.hasTrait<OpTrait::IsTerminator>() && !wouldOpBeTriviallyDead(&op))
      return op.emitOpError("has effects outside the kernel's `gpu.launch`");
  if (failed(readSizes(launch, launch.getGridSizeOperandValues(), kernel.grid)) ||
      failed(readSizes(launch, launch.getBlockSizeOperandValues(), kernel.block)) ||
      (launch.hasClusterSize() &&
       failed(readSizes(launch, *launch.getClusterSizeOperandValues(), kernel.cluster))))
    return failure();
  if (const Value bytes = launch.getDynamicSharedMemorySize()) {
    APInt constant;
    if (!matchPattern(bytes, m_ConstantInt(&constant)))
      return launch.emitOpError("needs a constant amount of shared memory");
    kernel.sharedBytes = constant.getZExtValue();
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
  kernel.body->getOperations().splice(launch->getIterator(), inside.getOperations());
  launch.erase();
  return success();
}

void readKnownSizes(Operation *function, StringRef name, std::array<int64_t, 3> &sizes) {
  for (const std::string &key : {name.str(), ("gpu." + name).str()})
    if (const auto known = function->getAttrOfType<DenseI32ArrayAttr>(key);
        known && known.size() == 3)
      llvm::copy(known.asArrayRef(), sizes.begin());
}

LogicalResult verifySizes(const Kernel &kernel, Location location) {
  int64_t clusterBlocks = 1;
  for (const auto [axis, grid, cluster, block] :
       llvm::enumerate(kernel.grid, kernel.cluster, kernel.block)) {
    if (grid < 1 || grid > (axis == 0 ? INT32_MAX : UINT16_MAX) || cluster < 1 ||
        grid % cluster != 0)
      return emitError(location) << "a grid cannot be " << grid << " blocks wide, in clusters of "
                                 << cluster;
    if (block < 1 || block > kMaxThreads)
      return emitError(location) << "a block cannot be " << block << " threads wide";
    clusterBlocks *= cluster;
  }
  if (clusterBlocks > kMaxClusterBlocks)
    return emitError(location) << "a cluster has at most 16 blocks, not " << clusterBlocks;
  if (kernel.threads() % kThreads != 0 || kernel.threads() > kMaxThreads)
    return emitError(location) << "a block is 1 to 8 warpgroups of 128 threads, not "
                               << kernel.threads() << " threads";
  return success();
}

LogicalResult verifyParameters(const Kernel &kernel) {
  if (kernel.body->getNumArguments() > kMaxParameters)
    return kernel.function->emitError("a kernel has at most 1024 parameters");
  for (const BlockArgument parameter : kernel.body->getArguments()) {
    const auto type = dyn_cast<MemRefType>(parameter.getType());
    const bool isArray = spaceOf(parameter.getType()) == Space::Global && type.hasStaticShape() &&
                         type.getLayout().isIdentity();
    if (!isArray && !(isa<NoneType>(parameter.getType()) && parameter.use_empty()))
      return kernel.function->emitError()
             << "parameter " << parameter.getArgNumber() << " is " << parameter.getType()
             << ", but a kernel takes only row-major memrefs of static shape in GMEM";
  }
  return success();
}

// The dialect's verifier leaves this open, as jaxlib's does.
LogicalResult verifyRegionArguments(const Kernel &kernel) {
  const WalkResult result = kernel.body->walk([](Operation *op) -> WalkResult {
    if (!isa<CustomPrimitiveOp, WarpMapOp>(op) ||
        llvm::equal(op->getOperandTypes(), op->getRegion(0).getArgumentTypes()))
      return success();
    return op->emitOpError("needs a block whose arguments have the types of its operands");
  });
  return failure(result.wasInterrupted());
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

} // namespace

std::string placeOf(Location location) {
  const auto line = location->findInstanceOf<FileLineColRange>();
  return line ? (line.getFilename().getValue() + ":" + Twine(line.getStartLine())).str() : "";
}

FailureOr<Kernel> extractKernel(ModuleOp module) {
  gpu::LaunchOp launch;
  FailureOr<FunctionOpInterface> function = findFunction(module, launch);
  if (failed(function))
    return failure();
  Block &body = function->front();
  Kernel kernel;
  kernel.module = module;
  kernel.function = *function;
  kernel.body = &body;
  const Location location = launch ? launch.getLoc() : function->getLoc();

  const bool isFromJax = launch && body.getNumArguments() == 2 &&
                         llvm::none_of(body.getArgumentTypes(), llvm::IsaPred<MemRefType>);
  if (isFromJax)
    adoptJaxParameters(kernel);
  readKnownSizes(*function, "known_grid_size", kernel.grid);
  readKnownSizes(*function, "known_cluster_size", kernel.cluster);
  readKnownSizes(*function, "known_block_size", kernel.block);
  Operation *beforeLaunch = launch ? launch->getPrevNode() : nullptr;
  if (launch && failed(dissolveLaunch(kernel, launch)))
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
  if (failed(verifySizes(kernel, location)) || failed(verifyParameters(kernel)) ||
      failed(verifyRegionArguments(kernel)))
    return failure();
  return kernel;
}

} // namespace tilewire::mosaic
