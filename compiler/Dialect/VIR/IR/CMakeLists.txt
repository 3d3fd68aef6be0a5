tilewire_dialect(VIR vir)
tilewire_tablegen(VIROps.td VIRAttrs.h.inc -gen-attrdef-decls -attrdefs-dialect=vir)
tilewire_tablegen(VIROps.td VIRAttrs.cpp.inc -gen-attrdef-defs -attrdefs-dialect=vir)
tilewire_compiler_library(tilewire_vir PCH UNITY SOURCES Combiner.cpp Linkage.cpp VIR.cpp)
