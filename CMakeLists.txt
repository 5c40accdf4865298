cmake_minimum_required(VERSION 3.25)
# LLVM's package configuration runs checks in C.
project(weft VERSION 0.2.0 DESCRIPTION "A tensor-expression compiler for C++" LANGUAGES C CXX)

option(WEFT_BUILD_COMMAND "Build the weft command" ${PROJECT_IS_TOP_LEVEL})
option(WEFT_BUILD_TESTS "Build the tests and the examples" ${PROJECT_IS_TOP_LEVEL})
option(WEFT_BUILD_PYTHON "Build the Python package, for a Python_EXECUTABLE that has nanobind and NumPy" OFF)
option(WEFT_INSTALL "Make the rules that install weft" ${PROJECT_IS_TOP_LEVEL})
option(WEFT_STATIC_LLVM "Link LLVM into the library, with its symbols hidden" OFF)
option(WEFT_WERROR "Treat warnings in weft's own code as errors" OFF)
option(WEFT_CCACHE "Compile through ccache if it is installed" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

include(cmake/settings.cmake)
include(cmake/dependencies.cmake)

add_library(weft SHARED)
add_library(weft::weft ALIAS weft)
target_compile_features(weft PUBLIC cxx_std_20)
target_include_directories(weft PUBLIC $<BUILD_INTERFACE:${WEFT_INCLUDE_DIR}>)
# Calls within the library bind directly, as they would in a static one.
target_link_options(weft PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:-Bsymbolic-functions>)
# The kernel cache tells one build from another by this.
target_link_options(weft PRIVATE LINKER:--build-id=sha1)
set_target_properties(weft PROPERTIES
  LINKER_LANGUAGE CXX
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

# Compiles a folder as the object library weft_FOLDER, a part of the library. Further arguments are its dependencies.
function(weft_add_layer folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_library(weft_${folder} OBJECT ${sources})
  weft_apply_settings(weft_${folder})
  target_link_libraries(weft_${folder} PRIVATE fmt::fmt nlohmann_json::nlohmann_json ${ARGN})
  target_link_libraries(weft PRIVATE $<BUILD_INTERFACE:weft_${folder}>)
endfunction()

weft_add_layer(runtime TBB::tbb dlpack::dlpack Threads::Threads ${CMAKE_DL_LIBS})
weft_add_layer(ir)
weft_add_layer(algorithms)
weft_add_layer(schedules)
foreach(model 256_bits 512_bits)
  set(model_file ${PROJECT_SOURCE_DIR}/schedules/rules/model/${model}.json)
  file(READ ${model_file} model_${model})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${model_file})
endforeach()
configure_file(schedules/rules/model/shipped_models.h.in generated/shipped_models.h @ONLY)
set_source_files_properties(schedules/rules/model/model_file.cpp
  PROPERTIES INCLUDE_DIRECTORIES ${PROJECT_BINARY_DIR}/generated)
weft_add_layer(compiler weft_llvm dlpack::dlpack)
if(WEFT_STATIC_LLVM)
  # A process may hold other copies of LLVM, as Halide and Numba bring them, so none of its symbols is exported.
  target_link_libraries(weft PRIVATE ${weft_llvm_archives})
  target_link_options(weft PRIVATE LINKER:--gc-sections,--as-needed,--exclude-libs=ALL
    LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/hide_llvm.map LINKER:--wrap=arc4random)
  target_sources(weft PRIVATE cmake/older_glibc.cpp)
endif()
weft_add_layer(ops)
weft_add_layer(tuner Threads::Threads ${CMAKE_DL_LIBS})

add_subdirectory(tuner)
if(PROJECT_IS_TOP_LEVEL OR WEFT_INSTALL)
  add_subdirectory(interop)
else()
  add_subdirectory(interop EXCLUDE_FROM_ALL)  # another project builds only the components that it links
endif()
if(WEFT_BUILD_COMMAND)
  add_subdirectory(calibration)
  add_subdirectory(cli)
endif()
if(WEFT_BUILD_PYTHON)
  add_subdirectory(python)
endif()

if(WEFT_INSTALL)
  include(cmake/install.cmake)
endif()

if(WEFT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(examples)
  add_subdirectory(benchmarks EXCLUDE_FROM_ALL)
endif()
