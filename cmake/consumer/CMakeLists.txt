# A project that uses weft, as scripts/check-package builds it.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

if(WEFT_URL)
  include(FetchContent)
  FetchContent_Declare(weft GIT_REPOSITORY ${WEFT_URL} GIT_TAG ${WEFT_COMMIT})
  FetchContent_MakeAvailable(weft)
else()
  find_package(weft 0.1 REQUIRED OPTIONAL_COMPONENTS onnx halide)
endif()

add_executable(convolution convolution.cpp)
target_link_libraries(convolution PRIVATE weft::weft)
if(weft_onnx_FOUND)
  target_link_libraries(convolution PRIVATE weft::onnx)
endif()

# What reaches this project from weft's own build, which must be nothing.
file(GENERATE OUTPUT inherited.txt CONTENT "$<TARGET_PROPERTY:convolution,COMPILE_OPTIONS>
$<TARGET_PROPERTY:convolution,COMPILE_DEFINITIONS>
$<FILTER:$<TARGET_PROPERTY:convolution,INCLUDE_DIRECTORIES>,INCLUDE,llvm|halide|protobuf>")
