target_sources(tilewire PRIVATE bootstrap.cpp identity.cpp socket.cpp)
