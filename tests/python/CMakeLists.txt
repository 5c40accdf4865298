if(WEFT_BUILD_PYTHON)
  add_test(NAME python_tests WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
    COMMAND ${Python_EXECUTABLE} -B -m pytest -q -p no:cacheprovider)
  set_tests_properties(python_tests PROPERTIES ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python)
endif()
