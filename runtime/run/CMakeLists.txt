add_executable(tilewire-run
  descendants.cpp environment.cpp main.cpp output_relay.cpp supervisor.cpp)
target_link_libraries(tilewire-run PRIVATE tilewire Threads::Threads)
set_target_properties(tilewire-run PROPERTIES INSTALL_RPATH "$ORIGIN/../lib")
install(TARGETS tilewire-run RUNTIME DESTINATION tilewire/bin)
