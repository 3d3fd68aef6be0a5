// printed_launch FILE ADDRESS ELEMENT ROWS: launches a saved kernel on one matrix of 64 columns.

#include <stdio.h>
#include <stdlib.h>
#include <tilewire/mosaic_gpu.h>

int main(int count, char **arguments) {
  static char contents[1 << 20];
  FILE *file = count == 5 ? fopen(arguments[1], "rb") : NULL;
  if (file == NULL)
    return 2;
  const size_t bytes = fread(contents, 1, sizeof(contents), file);
  fclose(file);

  struct TilewireMosaicGpuKernel *kernel = tilewire_mosaic_gpu_load(contents, bytes);
  const int64_t shape[] = {strtol(arguments[4], NULL, 0), 64};
  const struct TilewireMosaicArray matrix = {(void *)strtol(arguments[2], NULL, 0), arguments[3],
                                             shape, 2, 1};
  const int failed = kernel == NULL || tilewire_mosaic_gpu_launch(kernel, &matrix, 1, (void *)7);
  if (failed)
    puts(tilewire_mosaic_gpu_error());
  tilewire_mosaic_gpu_unload(kernel);
  return failed;
}
