# The library finds its worker at weft/worker beside itself, in the build tree as when installed.
add_executable(weft_worker worker_main.c)
weft_apply_settings(weft_worker)
target_link_libraries(weft_worker PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(weft_worker PROPERTIES OUTPUT_NAME worker)
foreach(config ${CMAKE_CONFIGURATION_TYPES})
  string(TOUPPER ${config} suffix)
  set_target_properties(weft_worker PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY_${suffix} ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/${config}/weft)
endforeach()
set_target_properties(weft_worker PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/weft)
add_dependencies(weft weft_worker)
