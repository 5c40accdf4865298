file(GLOB sources CONFIGURE_DEPENDS *.cpp)
file(GLOB tests CONFIGURE_DEPENDS *_test.cpp)
list(REMOVE_ITEM sources ${tests} ${CMAKE_CURRENT_SOURCE_DIR}/main.cpp)
add_library(fuzz_cases STATIC ${sources})
weft_apply_test_settings(fuzz_cases)
target_link_libraries(fuzz_cases PRIVATE test_support)

add_executable(weft_fuzz main.cpp)
weft_apply_test_settings(weft_fuzz)
find_package(CLI11 REQUIRED)
target_link_libraries(weft_fuzz PRIVATE fuzz_cases CLI11::CLI11)
add_test(NAME random_programs COMMAND weft_fuzz)
add_test(NAME random_gpu_programs COMMAND weft_fuzz --emulator --count 200)
add_test(NAME cliff_hunt COMMAND weft_fuzz --cliffs --allow 6)  # docs/testing.md lists the kinds that remain

weft_add_test(fuzz_tests ${tests})
target_link_libraries(fuzz_tests PRIVATE fuzz_cases)
