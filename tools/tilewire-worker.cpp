// The process in which the compiler library compiles. See compiler/API/Worker.h.

#include "compiler/API/Compiler.h"

int main() { return tilewire::api::runWorker(); }
