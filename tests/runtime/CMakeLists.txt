weft_add_test(runtime_tests buffer_test.cpp files_test.cpp threads_test.cpp)
target_link_libraries(runtime_tests PRIVATE TBB::tbb dlpack::dlpack)
