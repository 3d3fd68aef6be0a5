#include "compiler/API/Compiler.h"
#include "compiler/API/mosaic_compiler.h"

#include "mlir-c/IR.h"

#include <cstdlib>
#include <cstring>

void tilewire_mosaic_register_dialect(MlirDialectRegistry registry) {
  tilewire::api::registerMosaicDialect(registry.ptr);
}

int tilewire_mosaic_compile(const char *text, size_t bytes, const char *name, const char *target,
                            char **output) try {
  const char *home = std::getenv("CUDA_HOME");
  const std::string libdevice = home ? std::string(home) + "/nvvm/libdevice/libdevice.10.bc" : "";
  *output =
      strdup(tilewire::api::compileMosaic({text, bytes}, name, target, "", libdevice).c_str());
  return 0;
} catch (const std::exception &error) {
  *output = strdup(error.what());
  return 1;
}
