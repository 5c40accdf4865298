# The programs behind compare.py. scripts/benchmark fetches the peers and builds these; the default target does not.

add_library(benchmark_side OBJECT side.cpp)
weft_apply_settings(benchmark_side)
target_link_libraries(benchmark_side PUBLIC weft::weft fmt::fmt nlohmann_json::nlohmann_json)

function(weft_add_side name)
  add_executable(${name}_side ${name}_side.cpp ${ARGN})
  weft_apply_settings(${name}_side)
  target_link_libraries(${name}_side PRIVATE benchmark_side)
endfunction()

weft_add_side(weft formulas.cpp)
target_compile_definitions(weft_side PRIVATE WEFT_VERSION="${PROJECT_VERSION} on LLVM ${LLVM_PACKAGE_VERSION}")

file(GLOB formulas_sources CONFIGURE_DEPENDS user_formulas/*.cpp)  # behind scripts/benchmark-formulas
add_executable(formulas_side ${formulas_sources})
weft_apply_settings(formulas_side)
target_compile_options(formulas_side PRIVATE -O0)
target_compile_definitions(formulas_side PRIVATE WEFT_VERSION="${PROJECT_VERSION} on LLVM ${LLVM_PACKAGE_VERSION}")
target_link_libraries(formulas_side PRIVATE benchmark_side)

set(WEFT_RELEASE_BUILD "" CACHE PATH "The build folder of release 20f3682, for the benchmark of formulas")
if(EXISTS "${WEFT_RELEASE_BUILD}/lib/libweft.so")
  add_executable(release_formulas_side side.cpp ${formulas_sources})
  target_include_directories(release_formulas_side PRIVATE ${WEFT_RELEASE_BUILD}/include)
  target_compile_features(release_formulas_side PRIVATE cxx_std_20)
  target_compile_options(release_formulas_side PRIVATE -O0)
  target_compile_definitions(release_formulas_side PRIVATE WEFT_VERSION="20f3682")
  target_link_libraries(release_formulas_side
    PRIVATE ${WEFT_RELEASE_BUILD}/lib/libweft.so fmt::fmt nlohmann_json::nlohmann_json)
endif()

weft_add_side(loops)
target_compile_options(loops_side PRIVATE -O3 -march=native -ffp-contract=fast)

weft_add_side(machine)
target_compile_options(machine_side PRIVATE -march=native -ffp-contract=fast -Wno-psabi)

foreach(name tuning_gain search_strategies)  # behind scripts/benchmark-tuning
  add_executable(${name} ${name}.cpp)
  weft_apply_settings(${name})
  target_compile_options(${name} PRIVATE -O0)
  target_link_libraries(${name} PRIVATE weft::weft fmt::fmt)
endforeach()

set(WEFT_ONEDNN_PREFIX "" CACHE PATH "Where oneDNN 3 is installed, for the benchmark")
if(EXISTS "${WEFT_ONEDNN_PREFIX}/lib/libdnnl.so")
  weft_add_side(onednn)
  target_include_directories(onednn_side SYSTEM PRIVATE ${WEFT_ONEDNN_PREFIX}/include)
  target_link_libraries(onednn_side PRIVATE ${WEFT_ONEDNN_PREFIX}/lib/libdnnl.so)
  # It needs the newer C++ library that lies beside it, which the loader finds and the linker does not.
  target_link_options(onednn_side PRIVATE LINKER:--allow-shlib-undefined)
endif()

# The bridge is compiled again here, against the Halide in its makers' wheel, which is years newer than Debian's.
set(WEFT_HALIDE_WHEEL "" CACHE PATH "The folder of Python's halide package, for the benchmark")
find_library(halide_library Halide PATHS ${WEFT_HALIDE_WHEEL}/lib64 ${WEFT_HALIDE_WHEEL}/lib NO_DEFAULT_PATH NO_CACHE)
if(WEFT_HALIDE_WHEEL AND halide_library)
  file(GLOB bridge CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/interop/halide*.cpp)
  weft_add_side(halide formulas.cpp ${bridge})
  cmake_path(GET halide_library PARENT_PATH plugins)
  target_compile_definitions(halide_side PRIVATE WEFT_HALIDE_PLUGINS="${plugins}")
  target_compile_options(halide_side PRIVATE -O0)
  target_include_directories(halide_side SYSTEM PRIVATE ${WEFT_HALIDE_WHEEL}/include)
  target_link_libraries(halide_side PRIVATE ${halide_library} ${CMAKE_DL_LIBS})
endif()

add_executable(compile_scaling compile_scaling.cpp ../tests/support/large_graphs.cpp ../tests/support/temporary_directory.cpp)
target_include_directories(compile_scaling PRIVATE ../tests)
target_compile_options(compile_scaling PRIVATE -O0)
weft_apply_settings(compile_scaling)
target_link_libraries(compile_scaling PRIVATE weft::weft fmt::fmt)

add_executable(run_time_sizes run_time_sizes.cpp)
weft_apply_settings(run_time_sizes)
target_compile_options(run_time_sizes PRIVATE -O0)
target_link_libraries(run_time_sizes PRIVATE weft::weft fmt::fmt)

add_executable(cliff_kernels cliff_kernels.cpp)  # behind cliffs.py
weft_apply_settings(cliff_kernels)
target_compile_options(cliff_kernels PRIVATE -O0)
target_link_libraries(cliff_kernels PRIVATE weft::weft fmt::fmt)

add_executable(algorithm_errors algorithm_errors.cpp ../tests/support/algorithm_errors.cpp)
target_include_directories(algorithm_errors PRIVATE ../tests)
weft_apply_settings(algorithm_errors)
target_compile_options(algorithm_errors PRIVATE -O0)
target_link_libraries(algorithm_errors PRIVATE weft::weft fmt::fmt)

add_executable(narrow_types narrow_types.cpp)
weft_apply_settings(narrow_types)
target_compile_options(narrow_types PRIVATE -O0)
target_link_libraries(narrow_types PRIVATE weft::weft fmt::fmt)

add_executable(views views.cpp)
weft_apply_settings(views)
target_compile_options(views PRIVATE -O0)
target_link_libraries(views PRIVATE weft::weft fmt::fmt)

add_executable(call_times call_times.cpp)  # behind scripts/benchmark-python
weft_apply_settings(call_times)
target_link_libraries(call_times PRIVATE weft::weft)
