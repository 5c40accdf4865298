# The package is put together in the build tree, as python/weft/: links to its Python files, and the module _core.

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module OPTIONAL_COMPONENTS Development.SABIModule)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind 3.1 CONFIG REQUIRED)

set(package ${CMAKE_CURRENT_BINARY_DIR}/weft)
file(MAKE_DIRECTORY ${package})
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} weft/*.py weft/py.typed)
foreach(module ${modules})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${module} ${CMAKE_CURRENT_BINARY_DIR}/${module} SYMBOLIC)
endforeach()

file(GLOB sources CONFIGURE_DEPENDS binding/*.cpp)
if(NOT TARGET weft_onnx)
  list(FILTER sources EXCLUDE REGEX "/onnx.cpp$")
endif()
# From Python 3.12 on, one build serves every later version.
nanobind_add_module(weft_python STABLE_ABI NB_SUPPRESS_WARNINGS NB_DOMAIN weft ${sources})
foreach(library nanobind-static nanobind-static-abi3)
  if(TARGET ${library})
    set_target_properties(${library} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)  # a third of the time
  endif()
endforeach()
weft_apply_settings(weft_python)
target_link_libraries(weft_python PRIVATE weft::weft dlpack::dlpack)
set_source_files_properties(binding/module.cpp PROPERTIES COMPILE_DEFINITIONS
  "WEFT_VERSION=\"${PROJECT_VERSION}\";$<$<TARGET_EXISTS:weft_onnx>:WEFT_WITH_ONNX>")
if(TARGET weft_onnx)
  target_link_libraries(weft_python PRIVATE weft::onnx)
endif()
# With a RUNPATH, the loader would ignore the interpreter's own path. It would then take the system's C++ library even
# in a conda environment, where PyTorch needs the newer one.
target_link_options(weft_python PRIVATE LINKER:--disable-new-dtags)
set_target_properties(weft_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY $<1:${package}>)

nanobind_add_stub(weft_python_stub MODULE weft._core OUTPUT ${package}/_core.pyi
  PYTHON_PATH ${CMAKE_CURRENT_BINARY_DIR} PATTERN_FILE ${CMAKE_CURRENT_SOURCE_DIR}/stub_patterns.txt DEPENDS weft_python)

if(SKBUILD)
  include(wheel.cmake)
endif()
