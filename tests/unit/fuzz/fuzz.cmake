# The reader is compiled again here, since libFuzzer needs its coverage. See docs/sitemaps.md.
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  set(reader entries format lastmod mender reader text_format xml_format ../base/gzip ../url/url ../url/site)
  list(TRANSFORM reader REPLACE ".+" "${PROJECT_SOURCE_DIR}/scheduler/sitemap/\\0.cpp")
  add_executable(fuzz_sitemap EXCLUDE_FROM_ALL ${CMAKE_CURRENT_LIST_DIR}/sitemap_fuzz.cpp ${reader})
  target_compile_options(fuzz_sitemap PRIVATE -O1 -fsanitize=fuzzer)
  target_link_options(fuzz_sitemap PRIVATE -fsanitize=fuzzer)
  target_link_libraries(fuzz_sitemap PRIVATE scheduler PkgConfig::TEXT)
endif()
