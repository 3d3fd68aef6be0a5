// A client with no Python: it parses a module with MLIR's C API, compiles it, and runs it.

#include <mlir-c/IR.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tilewire/mosaic.h>
#include <tilewire/mosaic_compiler.h>

static const char kModule[] =
    "func.func @count(%out: memref<128xi32>) {\n"
    "  %0 = \"mosaic_gpu.broadcasted_iota\"() {dimension = 0 : i32} : () -> vector<128xi32>\n"
    "  \"mosaic_gpu.vector_store\"(%0, %out) : (vector<128xi32>, memref<128xi32>) -> ()\n"
    "  return\n"
    "}\n";

static int is_known(const char *operation) {
  MlirDialectRegistry registry = mlirDialectRegistryCreate();
  tilewire_mosaic_register_dialect(registry);
  MlirContext context = mlirContextCreateWithRegistry(registry, false);
  mlirContextLoadAllAvailableDialects(context);
  const int known =
      mlirContextIsRegisteredOperation(context, mlirStringRefCreateFromCString(operation));
  mlirContextDestroy(context);
  mlirDialectRegistryDestroy(registry);
  return known;
}

int main(void) {
  printf("%d %d\n", is_known("mosaic_gpu.wgmma"), is_known("mosaic_gpu.other"));

  char *output = NULL;
  int status = tilewire_mosaic_compile(kModule, 60, "cut.mlir", "cpu", &output);
  printf("%d %.17s\n", status, output);
  free(output);

  if (tilewire_mosaic_compile(kModule, strlen(kModule), "count.mlir", "cpu", &output) != 0)
    return 1;
  struct TilewireMosaicKernel *kernel = tilewire_mosaic_load(output, strlen(output));
  free(output);
  int32_t numbers[128] = {0};
  const int64_t shape[] = {128};
  const struct TilewireMosaicArray array = {numbers, "i32", shape, 1, 1};
  status = tilewire_mosaic_run(kernel, &array, 1);
  printf("%d %d %d\n", status, numbers[1], numbers[127]);
  status = tilewire_mosaic_run(kernel, &array, 0);
  printf("%d %.24s\n", status, tilewire_mosaic_error());
  tilewire_mosaic_unload(kernel);
  return 0;
}
