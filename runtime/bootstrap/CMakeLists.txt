target_sources(tilewire PRIVATE bootstrap.cpp hub.cpp identity.cpp placement.cpp socket.cpp tcp.cpp
                                torch_store.cpp)

tilewire_optional_sources(PMIX pmix.h SUFFIXES pmix2/include "${CMAKE_LIBRARY_ARCHITECTURE}/pmix2/include"
                          PRESENT pmix.cpp ABSENT pmix_absent.cpp)
