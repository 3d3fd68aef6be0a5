#include "compiler/API/Compiler.h"

int main(int argc, char **argv) { return tilewire::api::runOpt(argc, argv); }
