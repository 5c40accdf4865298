find_package(GTest REQUIRED)

# Tests spend their time in the library and in kernels, so optimizing them would only slow the build.
function(weft_apply_test_settings target)
  weft_apply_settings(${target})
  target_compile_options(${target} PRIVATE -O0)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_compile_definitions(${target} PRIVATE WEFT_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  target_link_libraries(${target} PRIVATE weft::weft fmt::fmt nlohmann_json::nlohmann_json GTest::gtest)
endfunction()

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(test_support STATIC ${support_sources})
weft_apply_test_settings(test_support)

# One GoogleTest program, run by ctest. Further arguments are its sources.
function(weft_add_test name)
  add_executable(${name} ${ARGN})
  weft_apply_test_settings(${name})
  target_link_libraries(${name} PRIVATE test_support GTest::gtest_main)
  add_test(NAME ${name} COMMAND ${name} --gtest_brief=1)
endfunction()

# Each folder is the program FOLDER_tests, unless it has a CMakeLists.txt of its own.
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*.cpp */CMakeLists.txt)
list(TRANSFORM entries REPLACE "/.*" "" OUTPUT_VARIABLE folders)
list(REMOVE_DUPLICATES folders)
list(REMOVE_ITEM folders support)
foreach(folder ${folders})
  if(${folder}/CMakeLists.txt IN_LIST entries)
    add_subdirectory(${folder})
  else()
    file(GLOB sources ${folder}/*.cpp)
    weft_add_test(${folder}_tests ${sources})
  endif()
endforeach()
