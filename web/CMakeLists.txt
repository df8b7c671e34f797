# Bundles the report's page, which export/report embeds. Only the build needs Node.js.
option(UCTRACE_REPORT "Build the page of `uctrace-ctl report`, which needs npm" ON)
find_program(UCTRACE_NODE node)
find_program(UCTRACE_NPM npm)
if(NOT UCTRACE_REPORT OR NOT UCTRACE_NODE OR NOT UCTRACE_NPM)
  message(NOTICE "uctrace-ctl report is left out: it needs node, npm and -DUCTRACE_REPORT=ON.")
  return()
endif()

set(here ${CMAKE_CURRENT_SOURCE_DIR})
set(out ${CMAKE_CURRENT_BINARY_DIR})
add_custom_command(
  OUTPUT ${out}/packages
  COMMAND ./install ${UCTRACE_NPM}
  COMMAND ${CMAKE_COMMAND} -E touch ${out}/packages
  DEPENDS package-lock.json
  WORKING_DIRECTORY ${here}
  COMMENT "Installing the report's npm packages"
  VERBATIM)
add_custom_target(report_packages DEPENDS ${out}/packages)

# uctrace_bundle(TARGET page|tests FOLDER OUTPUT...)
function(uctrace_bundle target what folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*)
  add_custom_command(
    OUTPUT ${ARGN}
    COMMAND ${UCTRACE_NODE} build.js ${what} ${out}
    DEPENDS build.js package-lock.json ${sources}
    WORKING_DIRECTORY ${here}
    COMMENT "Bundling the report's ${what}"
    VERBATIM)
  add_custom_target(${target} DEPENDS ${ARGN})
  add_dependencies(${target} report_packages)
endfunction()

uctrace_bundle(report_page page src ${out}/page.html)
uctrace_bundle(report_checks tests test ${out}/check.cjs ${out}/time_to_use.cjs)
set(UCTRACE_REPORT_PAGE ${out}/page.html PARENT_SCOPE)
