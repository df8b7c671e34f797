# CPack reads this once for each format.

if(CPACK_GENERATOR STREQUAL TXZ)
  set(ENV{UCTRACE_NAMED_PREFIX} /opt/uctrace)  # Units cannot find their own folder.
elseif(CPACK_GENERATOR STREQUAL DEB)
  set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/deb/debianize.cmake)
endif()
