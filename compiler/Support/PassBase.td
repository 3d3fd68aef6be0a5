include "mlir/Pass/PassBase.td"

class ModulePass<string flag, string what> : Pass<flag, "::mlir::ModuleOp"> {
  let summary = what;
}

def UnitOption : Option<"unit", "unit", "const ::tilewire::VectorUnit *",
                        [{::tilewire::findVectorUnit("rvv")}], "The vector unit",
                        "::tilewire::VectorUnitNames()">;
