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
if(NOT TARGET LLVM)
  message(FATAL_ERROR "weft needs LLVM as a shared library, which ${LLVM_DIR} does not provide.")
endif()
add_library(weft_llvm INTERFACE IMPORTED)
target_include_directories(weft_llvm INTERFACE ${LLVM_INCLUDE_DIRS})
target_link_libraries(weft_llvm INTERFACE LLVM)
