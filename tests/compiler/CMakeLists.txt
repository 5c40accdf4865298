file(GLOB sources CONFIGURE_DEPENDS *.cpp)
weft_add_test(compiler_tests ${sources})
target_link_libraries(compiler_tests PRIVATE TBB::tbb)
