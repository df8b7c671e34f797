# The tarball, the RPM and the Debian package. `scripts/release` and `scripts/package` make them.

set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PACKAGE_FILE_NAME uctrace-${PROJECT_VERSION}-linux-x86_64)
set(CPACK_PACKAGE_CONTACT "The uctrace project" CACHE STRING "The packages' maintainer")
set(CPACK_PACKAGE_VENDOR ${CPACK_PACKAGE_CONTACT})
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "flight recorder for MPI jobs over UCX")
set(CPACK_PACKAGE_DESCRIPTION
"Each rank writes its MPI, UCP and UCT events to shared memory that outlives it.
When a job crashes, hangs or is killed, uctrace says which rank broke it, at
which line, and why.

This package starts the node's service. A job is recorded only if it is started
with uctrace-ctl run, or preloads or links libuctrace.so.")
set(CPACK_PROJECT_CONFIG_FILE ${CMAKE_CURRENT_LIST_DIR}/by_format.cmake)
set(CPACK_ARCHIVE_THREADS 0)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_ARCHITECTURE amd64)
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libc6 (>= 2.28), libgcc1, init-system-helpers (>= 1.52), logrotate")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
foreach(file conffiles postinst postrm prerm triggers)
  list(APPEND CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_LIST_DIR}/deb/${file})
endforeach()

set(CPACK_RPM_FILE_NAME RPM-DEFAULT)
set(CPACK_RPM_PACKAGE_DESCRIPTION ${CPACK_PACKAGE_DESCRIPTION})
set(CPACK_PACKAGE_RELOCATABLE OFF)
# Else it would offer its own libraries to other packages.
set(CPACK_RPM_PACKAGE_AUTOREQPROV no)
set(CPACK_RPM_PACKAGE_REQUIRES "glibc >= 2.28, libgcc, logrotate")
set(CPACK_RPM_POST_INSTALL_SCRIPT_FILE ${CMAKE_CURRENT_LIST_DIR}/rpm/post)
set(CPACK_RPM_PRE_UNINSTALL_SCRIPT_FILE ${CMAKE_CURRENT_LIST_DIR}/rpm/preun)
set(CPACK_RPM_POST_UNINSTALL_SCRIPT_FILE ${CMAKE_CURRENT_LIST_DIR}/rpm/postun)
set(CPACK_RPM_USER_FILELIST "%config(noreplace) /etc/uctrace/uctrace.toml"
                            "%config(noreplace) /etc/logrotate.d/uctrace")
set(CPACK_RPM_EXCLUDE_FROM_AUTO_FILELIST_ADDITION
    /etc/logrotate.d /usr/libexec /usr/lib/cmake /usr/lib/pkgconfig /usr/lib/systemd
    /usr/lib/systemd/system /usr/lib/tmpfiles.d /usr/share/bash-completion
    /usr/share/bash-completion/completions /usr/share/man /usr/share/man/man1 /usr/share/man/man5
    /usr/share/man/man8 /usr/share/zsh /usr/share/zsh/site-functions)
# Nothing is stripped, and every RHEL 8 can unpack it.
set(CPACK_RPM_SPEC_MORE_DEFINE "%define __os_install_post %{nil}
%define _build_id_links none
%define _binary_payload w2.xzdio
%define _buildhost localhost")
include(CPack)
