target_sources(tilewire PRIVATE liveness.cpp mlx5_consumer.cpp network.cpp progress.cpp proxy.cpp
                                queue_set.cpp)

tilewire_optional_sources(LIBFABRIC rdma/fabric.h
  PRESENT libfabric_endpoint.cpp libfabric_provider.cpp ABSENT fabric_absent.cpp)

tilewire_add_runtime_test(queue_test test/queue_test.cpp)
find_path(TILEWIRE_MLX5_INCLUDE infiniband/mlx5dv.h)
if(TILEWIRE_MLX5_INCLUDE)
  tilewire_add_runtime_test(mlx5_format_test test/mlx5_format_test.cpp)
endif()
