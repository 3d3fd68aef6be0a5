#include "compiler/Target/Mosaic/Compile.h"
#include "compiler/Target/Mosaic/mosaic_compiler.h"

#include "mlir-c/IR.h"

#include <cstring>

void tilewire_mosaic_register_dialect(MlirDialectRegistry registry) {
  tilewire::mosaic::registerDialect(*static_cast<mlir::DialectRegistry *>(registry.ptr));
}

int tilewire_mosaic_compile(const char *text, size_t bytes, const char *name, const char *target,
                            char **output) {
  tilewire::mosaic::Toolkit toolkit;
  if (const char *home = std::getenv("CUDA_HOME"))
    toolkit.libdevice = std::string(home) + "/nvvm/libdevice/libdevice.10.bc";
  llvm::Expected<std::string> program =
      tilewire::mosaic::compile({text, bytes}, name, target, toolkit);
  const int status = program ? 0 : 1;
  *output = strdup(program ? program->c_str() : llvm::toString(program.takeError()).c_str());
  return status;
}
