target_sources(tilewire PRIVATE channel.cpp mailboxes.cpp matcher.cpp messenger.cpp)
tilewire_add_runtime_test(channel_test test/channel_test.cpp)
