// Sends this PE's number to the next PE, with Tilewire's own names.

#include <tilewire/device.h>

void ring(uint32_t *inbox) {
  const int me = tilewire_my_pe();
  tilewire_put_value_uint32(inbox, me, (me + 1) % tilewire_n_pes());
  tilewire_quiet();
}
