if(TARGET weft_halide)
  weft_add_test(halide_tests halide_test.cpp)
  target_link_libraries(halide_tests PRIVATE weft::halide)
endif()

if(TARGET weft_onnx)
  set(WEFT_ONNX_CASES ${PROJECT_SOURCE_DIR}/../shared/onnx-cases CACHE PATH "Node cases of a recent ONNX release")
  set(WEFT_ONNX_TESTDATA /usr/share/libonnx-testdata/data CACHE PATH "The test data of ONNX 1.12")
  weft_add_test(onnx_tests onnx_cases_test.cpp onnx_operators_test.cpp onnx_ranged_cases_test.cpp onnx_ranges_test.cpp
    onnx_results_test.cpp onnx_test.cpp)
  target_link_libraries(onnx_tests PRIVATE weft::onnx ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf)
  set_source_files_properties(onnx_cases_test.cpp onnx_ranged_cases_test.cpp PROPERTIES COMPILE_DEFINITIONS
    "WEFT_ONNX_CASES=\"${WEFT_ONNX_CASES}\";WEFT_ONNX_TESTDATA=\"${WEFT_ONNX_TESTDATA}\"")
endif()
