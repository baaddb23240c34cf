# One Catch2 program for each folder that holds C++ sources. pytest runs the others.

find_package(Catch2 3.5 CONFIG REQUIRED)
include(Catch)

# A precompiled header can be shared only by targets that are compiled alike.
function(gpuferry_configure_test target)
  target_link_libraries(${target} PRIVATE Catch2::Catch2 hwy::hwy)
  if(CMAKE_BUILD_TYPE STREQUAL "Release")
    target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O1>)
  endif()
  # The programs would otherwise get -fPIE, and the libraries -fPIC.
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
  target_compile_options(${target} PRIVATE
    $<IF:$<COMPILE_LANGUAGE:CUDA>,-Xcompiler=-fPIE,-fPIE>)
  if(NOT target STREQUAL "gpuferry-test-headers")
    target_precompile_headers(${target} REUSE_FROM gpuferry-test-headers)
  endif()
endfunction()

function(gpuferry_add_test_library target)
  add_library(${target} STATIC ${ARGN})
  gpuferry_configure(${target})
  target_link_libraries(${target} PRIVATE gpuferry-internal Threads::Threads)
  gpuferry_configure_test(${target})
endfunction()

set(catch_headers catch_test_macros.hpp generators/catch_generators.hpp
    matchers/catch_matchers_floating_point.hpp matchers/catch_matchers_string.hpp)
list(TRANSFORM catch_headers REPLACE "(.+)" "<catch2/\\1$<ANGLE-R>")
file(CONFIGURE OUTPUT headers.cpp CONTENT "")
gpuferry_add_test_library(gpuferry-test-headers ${CMAKE_CURRENT_BINARY_DIR}/headers.cpp)
target_precompile_headers(gpuferry-test-headers PRIVATE
  "$<$<COMPILE_LANGUAGE:CXX>:${GPUFERRY_COMMON_HEADERS};<random$<ANGLE-R>;${catch_headers}>")

gpuferry_glob_sources(sources tests/support)
gpuferry_add_test_library(gpuferry-test-support ${CMAKE_CURRENT_BINARY_DIR}/headers.cpp ${sources})

file(GLOB folders CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *)
list(FILTER folders EXCLUDE REGEX "^support$|^fuzz$|^__|\\.")
foreach(folder IN LISTS folders)
  gpuferry_glob_sources(sources tests/${folder})
  if(NOT sources)
    continue()
  endif()
  set(program gpuferry-test-${folder})
  gpuferry_add_program(${program} COMPONENT checks SOURCES ${sources})
  gpuferry_configure_test(${program})
  target_link_libraries(${program} PRIVATE gpuferry-test-support Catch2::Catch2WithMain)
  catch_discover_tests(${program} TEST_PREFIX "${folder}: " DISCOVERY_MODE PRE_TEST
                       WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} PROPERTIES TIMEOUT 300)
endforeach()
target_link_libraries(gpuferry-test-device PRIVATE gpuferry-cli-bandwidth)
target_link_libraries(gpuferry-test-kernels PRIVATE zstd::libzstd_shared)

add_test(NAME exports COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/exports.sh $<TARGET_FILE:gpuferry>)
