# One libFuzzer program for each NAME_fuzz.cpp.

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_fuzz.cpp)
foreach(source IN LISTS sources)
  string(REGEX REPLACE "(.+)_fuzz\\.cpp" "gpuferry-fuzz-\\1" program ${source})
  gpuferry_add_program(${program} COMPONENT checks SOURCES ${source})
  target_link_options(${program} PRIVATE -fsanitize=fuzzer)
endforeach()

gpuferry_glob_sources(simulator tests/support/simulated)
target_sources(gpuferry-fuzz-gpu_text PRIVATE ${simulator} ../support/text_outcome.cpp
  ../support/sinks.cpp ../support/test_array.cpp ../support/element.cpp ../support/dice.cpp)
target_sources(gpuferry-fuzz-gpu_parquet PRIVATE ${simulator})

find_package(Snappy CONFIG REQUIRED)
target_link_libraries(gpuferry-fuzz-inflate PRIVATE Snappy::snappy zstd::libzstd_shared)
