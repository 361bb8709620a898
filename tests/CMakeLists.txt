folder_library(tests/support PUBLIC daemon PRIVATE PkgConfig::CURL)
set_target_properties(support PROPERTIES EXCLUDE_FROM_ALL ON)
target_compile_definitions(support PUBLIC PRERENDERD_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                                          PRERENDERD_BINARY="${PROJECT_BINARY_DIR}/prerenderd")

# Each benchmark is a program of its own: `cmake --build --preset release --target bench_NAME`.
file(GLOB benchmarks CONFIGURE_DEPENDS bench/*.cpp)
foreach(source IN LISTS benchmarks)
  get_filename_component(name ${source} NAME_WE)
  add_executable(bench_${name} EXCLUDE_FROM_ALL ${source})
  target_link_libraries(bench_${name} PRIVATE support)
  add_dependencies(bench_${name} prerenderd)
endforeach()

if(NOT PRERENDERD_TESTS)
  return()
endif()

find_package(Catch2 REQUIRED)
add_library(test_main STATIC support/main.cpp)
target_link_libraries(test_main PUBLIC Catch2::Catch2 support)

add_library(test_headers OBJECT ${PROJECT_BINARY_DIR}/generated/empty.cpp)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/empty.cpp CONTENT "")
target_link_libraries(test_headers PRIVATE test_main)
target_precompile_headers(test_headers PRIVATE ${STANDARD_HEADERS} <nlohmann/json.hpp> support/catch.h)

foreach(suite unit storage scenario interop)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${suite}/*_test.cpp)
  list(FILTER sources EXCLUDE REGEX "/node_modules/")
  add_executable(${suite}_tests ${sources} ${PROJECT_BINARY_DIR}/generated/empty.cpp)
  target_link_libraries(${suite}_tests PRIVATE test_main)
  target_precompile_headers(${suite}_tests REUSE_FROM test_headers)
endforeach()
add_dependencies(scenario_tests prerenderd)
add_dependencies(interop_tests prerenderd)

include(unit/fuzz/fuzz.cmake)
