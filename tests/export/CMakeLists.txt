weft_add_test(export_tests c_program_test.cpp interface_test.cpp)
target_link_libraries(export_tests PRIVATE dlpack::dlpack Threads::Threads ${CMAKE_DL_LIBS})
