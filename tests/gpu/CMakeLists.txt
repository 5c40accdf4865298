# CUDA's header and assembler are used where they are installed. The tests that need them are skipped elsewhere.
find_path(WEFT_CUDA_INCLUDE cuda.h HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES include)
find_program(WEFT_PTXAS ptxas HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES bin)

weft_add_test(gpu_tests bindings_test.cpp cuda_header_test.cpp emulator_test.cpp layers_test.cpp rules_test.cpp)
target_compile_definitions(gpu_tests PRIVATE WEFT_PTXAS="$<$<BOOL:${WEFT_PTXAS}>:${WEFT_PTXAS}>")
if(WEFT_CUDA_INCLUDE)
  target_include_directories(gpu_tests SYSTEM PRIVATE ${WEFT_CUDA_INCLUDE})
endif()

# The loader gives weft the library of this name that the test program has already loaded.
add_library(stand_in_driver SHARED stand_in_driver.cpp)
weft_apply_settings(stand_in_driver)
target_link_libraries(stand_in_driver PRIVATE weft::weft)
set_target_properties(stand_in_driver PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/stand_in)
weft_add_test(gpu_driver_tests driver_test.cpp)
target_link_libraries(gpu_driver_tests PRIVATE stand_in_driver dlpack::dlpack)
target_link_options(gpu_driver_tests PRIVATE LINKER:--disable-new-dtags)
