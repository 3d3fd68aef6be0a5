/* OpenSHMEM requires this header for extensions. Tilewire has none. */

#include <shmem.h>
