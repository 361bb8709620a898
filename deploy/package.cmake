# What `cmake --install` and `cpack` install.
include(GNUInstallDirs)
set(here ${CMAKE_CURRENT_LIST_DIR})

install(TARGETS prerenderd)
install(FILES ${here}/systemd/prerenderd.service DESTINATION lib/systemd/system)
install(FILES ${here}/systemd/sysusers.conf DESTINATION lib/sysusers.d RENAME prerenderd.conf)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${here}/prerenderd.1)
file(ARCHIVE_CREATE OUTPUT ${PROJECT_BINARY_DIR}/prerenderd.1.gz PATHS ${here}/prerenderd.1 FORMAT raw COMPRESSION GZip)
install(FILES ${PROJECT_BINARY_DIR}/prerenderd.1.gz DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES README.md CHANGELOG.md TYPE DOC)
install(FILES LICENSE TYPE DOC RENAME copyright)
install(DIRECTORY docs TYPE DOC)
install(DIRECTORY ${here}/nginx ${here}/prometheus ${here}/grafana DESTINATION ${CMAKE_INSTALL_DATADIR}/prerenderd)
install(FILES ${here}/prerenderd.toml DESTINATION ${CMAKE_INSTALL_DATADIR}/prerenderd)
# Only the package owns /etc: `cmake --install` would overwrite an operator's settings.
install(FILES ${here}/prerenderd.toml DESTINATION /etc/prerenderd COMPONENT settings EXCLUDE_FROM_ALL)

# Programs come from the list that the quickstart installs; dpkg-shlibdeps adds the libraries.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${here}/packages.txt)
file(READ ${here}/packages.txt packages)
string(REGEX MATCH "\\[run\\]\n([^[]*[^[\n])" packages "${packages}")
string(REPLACE "\n" ", " programs "${CMAKE_MATCH_1}")
string(REPLACE "|" " | " programs "${programs}")

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The prerenderd developers")
set(CPACK_PACKAGE_DESCRIPTION "It reads a site's sitemaps, renders the pages in headless Chromium, and serves
the snapshots over the Prerender protocol. It probes cheaply for change, and
renders only what changed.")
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_CMAKE_PROJECTS "${PROJECT_BINARY_DIR};prerenderd;Unspecified;/;${PROJECT_BINARY_DIR};prerenderd;settings;/")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION web)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "${programs}, systemd | systemd-standalone-sysusers | systemd-sysusers")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA
    ${here}/debian/conffiles ${here}/debian/postinst ${here}/debian/prerm ${here}/debian/postrm)
include(CPack)
