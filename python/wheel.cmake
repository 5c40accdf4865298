# What the wheel holds. Its libraries lie in weft/lib/, and the tuner's worker in weft/ beside them, as ever.

set(WEFT_NOTICES "" CACHE PATH "A folder with the notices of the libraries that the wheel bundles")

install(FILES _weft_command.py DESTINATION . COMPONENT wheel)
install(FILES ${modules} ${package}/_core.pyi DESTINATION weft COMPONENT wheel)
install(TARGETS weft_python DESTINATION weft COMPONENT wheel)
install(TARGETS weft_command DESTINATION weft/bin COMPONENT wheel)
install(TARGETS weft_worker DESTINATION weft/lib/weft COMPONENT wheel)
set_property(TARGET weft_python APPEND PROPERTY INSTALL_RPATH $ORIGIN/lib)
set_property(TARGET weft_command APPEND PROPERTY INSTALL_RPATH $ORIGIN/../lib)

foreach(library weft weft_onnx)
  if(TARGET ${library})
    # A wheel has no links, so the file takes the name that the loader asks for.
    get_target_property(version ${library} SOVERSION)
    set_target_properties(${library} PROPERTIES VERSION ${version} INSTALL_RPATH $ORIGIN)
    install(TARGETS ${library} LIBRARY DESTINATION weft/lib COMPONENT wheel NAMELINK_SKIP)
  endif()
endforeach()

if(WEFT_NOTICES)
  install(DIRECTORY ${WEFT_NOTICES}/ DESTINATION ${SKBUILD_METADATA_DIR}/licenses COMPONENT wheel)
endif()
