cmake_minimum_required(VERSION 3.25)
project(prerenderd VERSION 0.2.0 LANGUAGES CXX
        DESCRIPTION "Keeps a JavaScript site readable to search and AI crawlers")

option(PRERENDERD_TESTS "Build the tests" OFF)

if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  message(FATAL_ERROR "GCC before 13 frees temporaries in co_await twice. Use `cmake --preset release`.")
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -fstack-protector-strong)
add_compile_definitions(BOOST_ASIO_SEPARATE_COMPILATION BOOST_BEAST_SEPARATE_COMPILATION
                        BOOST_ASIO_NO_DEPRECATED PRERENDERD_VERSION="${PROJECT_VERSION}")
add_link_options(LINKER:--as-needed LINKER:-z,relro,-z,now)

find_program(CCACHE ccache)
if(CCACHE AND CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_SLOPPINESS=pch_defines,time_macros ${CCACHE})
  add_compile_options("SHELL:-Xclang -fno-pch-timestamp")
endif()
find_program(MOLD mold)
if(MOLD)
  add_link_options(-fuse-ld=mold)
endif()

find_package(Threads REQUIRED)
find_package(Boost 1.81 CONFIG REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(spdlog REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(TEXT REQUIRED IMPORTED_TARGET libxml-2.0 re2 libxxhash zlib libidn2 libpsl)
pkg_check_modules(PQXX REQUIRED IMPORTED_TARGET libpqxx libpq)
pkg_check_modules(CURL REQUIRED IMPORTED_TARGET libcurl)
pkg_check_modules(TOML REQUIRED IMPORTED_TARGET tomlplusplus)
pkg_check_modules(SYSTEMD REQUIRED IMPORTED_TARGET libsystemd)
find_library(PROMETHEUS_CORE prometheus-cpp-core REQUIRED)

# Makes PATH available as a string literal through `#include "embedded/PATH.inc"`.
function(embed path)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${path})
  file(READ ${PROJECT_SOURCE_DIR}/${path} text)
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/embedded/${path}.inc
       CONTENT "R\"embedded(@text@)embedded\"\n" @ONLY)
endfunction()

# One library per folder. Its include root holds a link to that folder alone, so including from a
# folder that it does not link fails to build.
function(folder_library path)
  get_filename_component(name ${path} NAME)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${path}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  add_library(${name} STATIC ${sources})
  set(root ${PROJECT_BINARY_DIR}/include/${name})
  file(MAKE_DIRECTORY ${root})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${path} ${root}/${name} SYMBOLIC)
  target_include_directories(${name} PUBLIC ${root} PRIVATE ${PROJECT_BINARY_DIR}/generated)
  target_link_libraries(${name} ${ARGN})
endfunction()

file(GLOB_RECURSE assets CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
     storage/*.sql daemon/*.js daemon/*.mjs daemon/*.html daemon/*.css deploy/proxies/*)
set(migrations "")
foreach(asset IN LISTS assets)
  embed(${asset})
  if(asset MATCHES "^storage/migrations/0*([0-9]+)_")
    string(APPEND migrations "Migration{${CMAKE_MATCH_1},\n#include \"embedded/${asset}.inc\"\n},\n")
  endif()
endforeach()
file(CONFIGURE OUTPUT generated/embedded/migrations.inc CONTENT "@migrations@" @ONLY)

folder_library(scheduler PUBLIC fmt::fmt nlohmann_json::nlohmann_json PRIVATE PkgConfig::TEXT)
folder_library(config PUBLIC scheduler PRIVATE PkgConfig::TOML)
folder_library(metrics PUBLIC ${PROMETHEUS_CORE})
folder_library(storage PUBLIC scheduler Threads::Threads PRIVATE PkgConfig::PQXX)
folder_library(http PUBLIC scheduler metrics Boost::headers spdlog::spdlog Threads::Threads PRIVATE PkgConfig::CURL)
folder_library(daemon PUBLIC config storage http PRIVATE PkgConfig::SYSTEMD OpenSSL::Crypto)

set(STANDARD_HEADERS <algorithm> <chrono> <filesystem> <functional> <map> <memory> <optional> <string>
    <unordered_map> <variant> <vector> <fmt/format.h>)
set(LOOP_HEADERS <boost/asio/awaitable.hpp> <spdlog/spdlog.h> <nlohmann/json.hpp>)
target_precompile_headers(scheduler PRIVATE ${STANDARD_HEADERS})
target_precompile_headers(storage PRIVATE ${STANDARD_HEADERS})
target_precompile_headers(daemon PRIVATE ${STANDARD_HEADERS} ${LOOP_HEADERS})

file(GLOB_RECURSE commands CONFIGURE_DEPENDS cmd/*.cpp)
add_executable(prerenderd ${commands})
target_include_directories(prerenderd PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(prerenderd PRIVATE daemon)
target_precompile_headers(prerenderd PRIVATE ${STANDARD_HEADERS} ${LOOP_HEADERS})

add_subdirectory(tests)
include(deploy/package.cmake)
