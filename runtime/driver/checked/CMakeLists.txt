target_sources(tilewire PRIVATE
  active_thread.cpp
  actor.cpp
  agent.cpp
  checked_driver.cpp
  checked_runner.cpp
  checker.cpp
  clock.cpp
  collective.cpp
  communication.cpp
  deliveries.cpp
  events.cpp
  flow.cpp
  hooks.cpp
  host.cpp
  memory_map.cpp
  pool.cpp
  program.cpp
  session.cpp
  shadow.cpp
  tile.cpp
  timeline.cpp
  words.cpp)

tilewire_add_runtime_test(check_test test/check_test.cpp)
if(TILEWIRE_BUILD_TESTS)
  set_tests_properties(check_test PROPERTIES ENVIRONMENT TILEWIRE_CHECK=1)
endif()
