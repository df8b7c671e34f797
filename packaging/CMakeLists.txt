# What `cmake --install` and the packages hold.

set(CMAKE_INSTALL_LIBDIR lib CACHE STRING "Where libuctrace.so goes, below the prefix")
# uctrace-ctl finds the agent from its own place, so that an installation can be moved.
if(NOT CMAKE_INSTALL_LIBDIR MATCHES "^(lib|lib64|lib/${CMAKE_LIBRARY_ARCHITECTURE})$")
  message(FATAL_ERROR "CMAKE_INSTALL_LIBDIR is '${CMAKE_INSTALL_LIBDIR}', but must be lib, lib64 "
                      "or lib/${CMAKE_LIBRARY_ARCHITECTURE}")
endif()

set(share ${CMAKE_CURRENT_BINARY_DIR}/share)
add_custom_command(
  OUTPUT ${share}/man/man1/uctrace-ctl.1 DEPENDS uctrace-ctl VERBATIM
  COMMAND ${CMAKE_COMMAND} -E rm -rf ${share}/man/man1
  COMMAND uctrace-ctl --write-manual ${share})
add_custom_target(manual ALL DEPENDS ${share}/man/man1/uctrace-ctl.1)

set(sample ${PROJECT_SOURCE_DIR}/config/uctrace.toml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${sample})
file(READ ${sample} SAMPLE)
string(REPLACE "\\" "\\e" SAMPLE "${SAMPLE}")
string(REPLACE "-" "\\-" SAMPLE "${SAMPLE}")
string(STRIP "${SAMPLE}" SAMPLE)
configure_file(man/uctrace.toml.5.in ${share}/man/man5/uctrace.toml.5 @ONLY)
configure_file(man/uctraced.8.in ${share}/man/man8/uctraced.8 @ONLY)

include(CMakePackageConfigHelpers)
file(RELATIVE_PATH LIBDIR_TO_INCLUDE /${CMAKE_INSTALL_LIBDIR} /include)
configure_file(uctraceConfig.cmake.in uctraceConfig.cmake @ONLY)
write_basic_package_version_file(uctraceConfigVersion.cmake COMPATIBILITY SameMajorVersion)

configure_file(prefix.cmake.in prefix.cmake @ONLY)
install(SCRIPT ${CMAKE_CURRENT_BINARY_DIR}/prefix.cmake)  # First, since it may refuse the prefix.

if(UCTRACE_RELEASE)
  foreach(part OTF2_LIBRARY UCTRACE_CUDA_INCLUDE UCTRACE_NVML_INCLUDE UCTRACE_REPORT_PAGE)
    if(NOT ${part})
      message(FATAL_ERROR "A release leaves no part out, but ${part} was not found.")
    endif()
  endforeach()
  set(bundle ${CMAKE_CURRENT_BINARY_DIR}/bundle)
  add_custom_command(
    OUTPUT ${bundle}/bin/uctrace-ctl DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/bundle
    uctrace uctrace-ctl uctraced uctraced-reader
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/bundle ${PROJECT_BINARY_DIR} ${UCTRACE_CONDA} ${OTF2_ROOT} ${bundle}
    VERBATIM)
  add_custom_target(bundled ALL DEPENDS ${bundle}/bin/uctrace-ctl)
  install(DIRECTORY ${bundle}/ DESTINATION . USE_SOURCE_PERMISSIONS)
  include(packages.cmake)
else()
  install(TARGETS uctrace-ctl uctraced DESTINATION bin)
  install(TARGETS uctraced-reader DESTINATION libexec/uctrace)
  install(TARGETS uctrace DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
install(FILES ../recorder/uctrace.h ../recorder/uctrace.F90 DESTINATION include)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/uctraceConfig.cmake
              ${CMAKE_CURRENT_BINARY_DIR}/uctraceConfigVersion.cmake
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/uctrace)
install(FILES ../systemd/uctraced.socket DESTINATION lib/systemd/system)
install(FILES ../systemd/tmpfiles.conf DESTINATION lib/tmpfiles.d RENAME uctrace.conf)
install(DIRECTORY ${share}/ DESTINATION share)
install(FILES ${sample} DESTINATION share/uctrace)
install(DIRECTORY monitoring DESTINATION share/uctrace)
install(FILES ../README.md ../CHANGELOG.md DESTINATION share/doc/uctrace)
install(DIRECTORY ../docs DESTINATION share/doc/uctrace)
