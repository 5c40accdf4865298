find_package(Threads REQUIRED)
find_package(fmt 9 REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)
find_package(TBB 2021 REQUIRED)
find_package(dlpack REQUIRED)

# LLVM's package matches one major version only, so the oldest supported one that is installed is found by its folder.
# Set LLVM_DIR to choose another.
set(weft_llvm_prefixes)
foreach(major RANGE 19 30)
  list(APPEND weft_llvm_prefixes /usr/lib/llvm-${major})
endforeach()
find_package(LLVM CONFIG REQUIRED HINTS ${weft_llvm_prefixes})
if(LLVM_VERSION_MAJOR LESS 19)
  message(FATAL_ERROR "weft needs LLVM 19 or newer, but ${LLVM_DIR} holds ${LLVM_PACKAGE_VERSION}. "
                      "Install a newer one and set LLVM_DIR to its lib/cmake/llvm.")
endif()
add_library(weft_llvm INTERFACE IMPORTED)
target_include_directories(weft_llvm INTERFACE ${LLVM_INCLUDE_DIRS})
if(WEFT_STATIC_LLVM)
  llvm_map_components_to_libnames(weft_llvm_archives orcjit passes
    AllTargetsAsmParsers AllTargetsCodeGens AllTargetsDescs AllTargetsInfos)
elseif(TARGET LLVM)
  target_link_libraries(weft_llvm INTERFACE LLVM)
else()
  message(FATAL_ERROR "${LLVM_DIR} has no shared library of LLVM. Set WEFT_STATIC_LLVM to link its static ones.")
endif()

# ONNX is optional. Its package names Protobuf's targets without always looking for them. Protobuf's own package comes
# first, since CMake's module leaves out Abseil, which Protobuf needs from version 22 on.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf MODULE QUIET)
endif()
if(Protobuf_FOUND)
  find_package(ONNX QUIET)
endif()
if(ONNX_FOUND)
  foreach(library onnx onnx_proto)
    if(NOT TARGET ONNX::${library})  # older releases export these without a namespace
      add_library(ONNX::${library} ALIAS ${library})
    endif()
  endforeach()
endif()
