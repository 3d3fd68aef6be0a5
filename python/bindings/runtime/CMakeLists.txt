nanobind_add_module(_runtime NB_STATIC NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN tilewire
  module.cpp
)
target_link_libraries(_runtime PRIVATE tilewire)
set_target_properties(_runtime PROPERTIES INSTALL_RPATH "$ORIGIN/lib")
install(TARGETS _runtime LIBRARY DESTINATION tilewire)
