add_executable(tilewire-opt tilewire-opt/tilewire-opt.cpp)
target_link_libraries(tilewire-opt PRIVATE tilewire_mosaic_target tilewire_pipelines tilewire_source)
set_target_properties(tilewire-opt PROPERTIES INSTALL_RPATH "${LLVM_LIBRARY_DIR}")
install(TARGETS tilewire-opt DESTINATION tilewire/bin)
