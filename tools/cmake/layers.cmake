# The library's layers, each an object library. GPUFERRY_LAYERS lists their targets.
#
# A layer's include path is a folder of links to its own sources and to those of the layers before
# it. An include of a later layer's header therefore fails to compile.

set(layer_folders
  engine/core engine/trace engine/device engine/memory kernels engine/pipeline engine/codec
  engine/io engine/exec engine/ops engine/diagnostics engine/api)

set(GPUFERRY_LAYERS)
set(visible_folders)
foreach(folder IN LISTS layer_folders)
  cmake_path(GET folder FILENAME name)
  set(layer gpuferry-layer-${name})
  set(view ${PROJECT_BINARY_DIR}/layers/${name})
  file(MAKE_DIRECTORY ${view}/engine)
  list(APPEND visible_folders ${folder})
  foreach(visible IN LISTS visible_folders)
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${visible} ${view}/${visible} SYMBOLIC)
  endforeach()

  gpuferry_glob_sources(sources ${folder})
  add_library(${layer} OBJECT ${sources})
  gpuferry_configure(${layer})
  target_include_directories(${layer} PRIVATE ${view} ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(${layer} PRIVATE hwy::hwy FastFloat::fast_float
    nlohmann_json::nlohmann_json ZLIB::ZLIB zstd::libzstd_shared Threads::Threads ${CMAKE_DL_LIBS})
  # Without contraction, a scalar tail rounds as the vector body beside it does.
  target_compile_options(${layer} PRIVATE
    $<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off -fno-semantic-interposition>)
  if(GPUFERRY_LAYERS)
    target_precompile_headers(${layer} REUSE_FROM gpuferry-layer-core)
  else()
    target_precompile_headers(${layer} PRIVATE
      "$<$<COMPILE_LANGUAGE:CXX>:${GPUFERRY_COMMON_HEADERS}>")
  endif()
  list(APPEND GPUFERRY_LAYERS ${layer})
endforeach()

# Links all layers into a shared library, which exports what the version script `map` lists.
function(gpuferry_add_library target map)
  add_library(${target} SHARED ${ARGN})
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target} PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
    $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  foreach(layer IN LISTS GPUFERRY_LAYERS)
    target_link_libraries(${target} PRIVATE $<BUILD_LOCAL_INTERFACE:${layer}>)
  endforeach()
  set(map ${PROJECT_SOURCE_DIR}/tools/cmake/${map})
  target_link_options(${target} PRIVATE LINKER:--version-script=${map} LINKER:-Bsymbolic-functions)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH $ORIGIN LINK_DEPENDS ${map})
endfunction()
