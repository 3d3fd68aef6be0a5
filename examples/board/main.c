// Calls the kernel of softmax.py on all of a board's cores, and checks it against plain C.

#include "softmax.h"

#include <math.h>
#include <stdio.h>

enum { kRows = 64, kColumns = 781 };
_Static_assert(kColumns <= softmax_BLOCK, "a row must fit one block");

static float input[kRows][kColumns];
static float output[kRows][kColumns];

static int countWrong(int row) {
  double sum = 0;
  for (int column = 0; column < kColumns; ++column)
    sum += exp((double)input[row][column]);
  int wrong = 0;
  for (int column = 0; column < kColumns; ++column) {
    const double expected = exp((double)input[row][column]) / sum;
    wrong += !(fabs(output[row][column] - expected) <= 1e-5 * expected);
  }
  return wrong;
}

int main(void) {
  for (int row = 0; row < kRows; ++row)
    for (int column = 0; column < kColumns; ++column)
      input[row][column] = 4 * sinf((float)((row * kColumns) + column));

  if (softmax_launch(kRows, 1, 1, *output, *input, kColumns, kColumns) != TILEWIRE_LAUNCH_OK) {
    fprintf(stderr, "%s\n", tilewire_launch_error());
    return 1;
  }

  int wrong = 0;
  for (int row = 0; row < kRows; ++row)
    wrong += countWrong(row);
  printf("softmax of %d x %d on %d threads: %d wrong\n", kRows, kColumns, tilewire_launch_threads(),
         wrong);
  return wrong != 0;
}
