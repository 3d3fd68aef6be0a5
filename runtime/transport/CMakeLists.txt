target_sources(tilewire PRIVATE liveness.cpp mlx5_consumer.cpp network.cpp progress.cpp proxy.cpp
                                queue_set.cpp)

tilewire_optional_sources(LIBFABRIC rdma/fabric.h
  PRESENT libfabric_endpoint.cpp libfabric_provider.cpp ABSENT fabric_absent.cpp)
tilewire_optional_sources(MLX5 infiniband/mlx5dv.h
  PRESENT direct_path.cpp verbs_port.cpp ABSENT direct_path_absent.cpp)

tilewire_add_runtime_test(queue_test test/queue_test.cpp)
if(TILEWIRE_MLX5_INCLUDE)
  tilewire_add_runtime_test(mlx5_format_test test/mlx5_format_test.cpp)
endif()
if(TILEWIRE_WITH_LIBFABRIC AND TILEWIRE_LIBFABRIC_INCLUDE)
  tilewire_add_runtime_test(keys_test test/keys_test.cpp)
  if(TILEWIRE_WITH_MLX5 AND TILEWIRE_MLX5_INCLUDE)
    tilewire_add_runtime_test(direct_path_test test/direct_path_test.cpp)
  endif()
endif()
