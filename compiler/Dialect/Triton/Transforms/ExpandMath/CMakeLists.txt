tilewire_compiler_library(tilewire_expand_math PCH
  SOURCES Elementary.cpp ExpandMath.cpp FloatConversion.cpp Formula.cpp Functions.cpp
          MaximumBound.cpp
  DEPENDS tilewire_triton)
