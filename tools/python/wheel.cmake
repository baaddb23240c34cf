# What a wheel holds beside the package's modules: the library, Highway, libzstd, the command and its
# image libraries.

set(destination DESTINATION gpuferry COMPONENT wheel)

# A wheel has no links, so each library is one file, under the name that its users ask for.
get_target_property(interface_version gpuferry SOVERSION)
set_target_properties(gpuferry PROPERTIES VERSION ${interface_version})
install(TARGETS gpuferry LIBRARY ${destination} NAMELINK_SKIP)
foreach(library hwy::hwy zstd::libzstd_shared)
  get_target_property(type ${library} TYPE)
  if(type STREQUAL "SHARED_LIBRARY")
    install(FILES $<TARGET_FILE:${library}> RENAME $<TARGET_SONAME_FILE_NAME:${library}>
            ${destination})
  endif()
endforeach()

set(binaries gpuferry gpuferry-python)
if(TARGET gpuferry-cli)
  set_target_properties(gpuferry-cli PROPERTIES INSTALL_RPATH $ORIGIN)
  install(TARGETS gpuferry-cli RUNTIME ${destination})
  list(APPEND binaries gpuferry-cli)
endif()
foreach(library IN LISTS GPUFERRY_IMAGE_LIBRARIES)
  file(REAL_PATH ${library} file)
  execute_process(COMMAND ${CMAKE_OBJDUMP} -p ${file} OUTPUT_VARIABLE headers
                  COMMAND_ERROR_IS_FATAL ANY)
  if(headers MATCHES "SONAME +([^\n]+)")
    install(FILES ${file} RENAME ${CMAKE_MATCH_1} ${destination})
  endif()
endforeach()

# NumPy may have loaded the system's C++ library already, and that may be older than the compiler's.
include(CheckLinkerFlag)
check_linker_flag(CXX -static-libstdc++ GPUFERRY_HAS_STATIC_LIBSTDCXX)
if(GPUFERRY_HAS_STATIC_LIBSTDCXX)
  foreach(binary IN LISTS binaries)
    target_link_options(${binary} PRIVATE -static-libstdc++)
  endforeach()
endif()
